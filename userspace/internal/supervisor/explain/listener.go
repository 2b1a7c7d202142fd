package explain

import (
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// aim returns the listener that a request leads to, or nil, and fills in where its flow goes. The URL
// may name a proxy or a NAT in front of us, so what only the URL implies gives way to a listener that exists.
func aim(c *config.Config, flow *report.Flow, r request) (listener *config.Listener, note string) {
	portIsOpen := flow.Port == 0 && !r.namesPort
	if flow.Port == 0 {
		flow.Port = r.port
	}
	is4 := flow.Source.Is4()
	if literal, err := netip.ParseAddr(r.host); err == nil && !flow.To.IsValid() && literal.Is4() == is4 {
		if listener, _ = listenerAt(c, is4, literal, flow.Port); listener != nil {
			flow.To = literal
		}
	}
	if listener, flow.To = listenerAt(c, is4, flow.To, flow.Port); listener != nil || isBalanced(c, *flow) {
		return listener, ""
	}
	if other, _ := listenerAt(c, !is4, netip.Addr{}, flow.Port); other != nil && !flow.To.IsValid() {
		return other, fmt.Sprintf("the listener %q takes only the other address family, so %s cannot reach it directly", other.Name, flow.Source)
	}
	if listener = firstSpeaking(c, r.secure); listener == nil || !portIsOpen || flow.To.IsValid() {
		return nil, fmt.Sprintf("no listener takes port %d there, so no route sees the request", flow.Port)
	}
	note = fmt.Sprintf("no listener takes port %d, so this is about the listener %q; choose another with --port", flow.Port, listener.Name)
	for _, bound := range boundBy(listener) {
		if bound.Addr().Is4() == is4 {
			flow.Port = bound.Port()
			if !bound.Addr().IsUnspecified() {
				flow.To = bound.Addr()
			}
			break
		}
	}
	return listener, note
}

// listenerAt chooses as the kernel does: by `also`, then by a listener's own address, then one that
// listens everywhere. An open destination becomes that of the first listener on the port.
func listenerAt(c *config.Config, is4 bool, to netip.Addr, port uint16) (*config.Listener, netip.Addr) {
	var own, everywhere *config.Listener
	for i := range c.Listeners {
		for _, bound := range boundBy(&c.Listeners[i]) {
			switch {
			case bound.Port() != port || bound.Addr().Is4() != is4:
			case bound.Addr().IsUnspecified():
				everywhere = &c.Listeners[i]
			case bound.Addr() == to, !to.IsValid() && everywhere == nil:
				own, to = &c.Listeners[i], bound.Addr()
			}
		}
	}
	for _, claim := range c.Steered() {
		if claim.Prefix.Addr().Is4() == is4 && claim.Ports.Contains(int(port)) && (claim.Prefix.Contains(to) || !to.IsValid() && everywhere == nil) {
			return &c.Listeners[claim.Listener], to
		}
	}
	if own != nil {
		return own, to
	}
	return everywhere, to
}

func boundBy(listener *config.Listener) (bound []netip.AddrPort) {
	for _, address := range listener.Addresses {
		bound = append(bound, address.AddrPorts()...)
	}
	return bound
}

func isBalanced(c *config.Config, flow report.Flow) bool {
	for _, b := range c.Balancers {
		if b.Protocol == "tcp" && b.Address.Port() == flow.Port && b.Address.Addr().Is4() == flow.Source.Is4() &&
			(!flow.To.IsValid() || flow.To == b.Address.Addr()) {
			return true
		}
	}
	return false
}

// firstSpeaking returns the first HTTP listener of that scheme, or else the first of the other.
func firstSpeaking(c *config.Config, secure bool) (other *config.Listener) {
	for i := range c.Listeners {
		switch listener := &c.Listeners[i]; {
		case listener.Protocol != config.ProtocolHTTP:
		case (listener.TLS != nil) == secure:
			return listener
		case other == nil:
			other = listener
		}
	}
	return other
}
