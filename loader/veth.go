package loader

import "github.com/cutwater/cutwater/internal/xdplink"

// quiesce comes before a detach. Only a veth needs it.
func (n *nic) quiesce() {
	if n.mode != Native || n.index() == 0 {
		return
	}
	if device := n.device(); device == nil || device.Type() == "veth" {
		xdplink.Quiesce(n.link)
	}
}
