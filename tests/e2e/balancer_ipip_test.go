//go:build vm

package e2e_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// Every link has an MTU of 1500, and the backends are a router away from the node.
func TestIPIPCarriesFullSizePackets(t *testing.T) {
	eachFarm(t, "ipip", func(t *testing.T, f *farm) {
		f.addBackends(1, 1)
		node := f.startNode()
		flows := f.open(30)
		for _, b := range f.backends {
			own, _ := b.split(flows)
			if len(own) == 0 {
				t.Fatalf("%s got no flow", b.address)
			}
			if f.protocol == "udp" {
				f.wantLargestDatagramCarried(own[0])
				continue
			}
			_, err := f.exchange(own[0], 256<<10)
			rig.Must(t, err)
		}
		f.wantKept("full-size packets", flows)
		wantBalance(t, node.Appliance)
	})
}

// wantLargestDatagramCarried checks that what just fits the tunnel passes, and
// that the sender of more is told so.
func (f *farm) wantLargestDatagramCarried(flow farmFlow) {
	f.t.Helper()
	_, err := f.exchange(flow, f.datagramFilling(1500-f.headerSize()))
	rig.Must(f.t, err)
	if _, err := f.exchange(flow, f.datagramFilling(1500)); !errors.Is(err, syscall.EMSGSIZE) {
		f.t.Fatalf("a datagram too big for the tunnel gave %v, want EMSGSIZE", err)
	}
	f.client.Script("ip -4 route flush cache; ip -6 route flush cache") // or the next would be sent in fragments
}
