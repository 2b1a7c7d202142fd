//go:build vm

package e2e_test

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// Every link has an MTU of 1500, and the backends are a router away from the node.
// One node has all four balancers, since it is slow to start under emulation.
func TestIPIPCarriesFullSizePackets(t *testing.T) {
	common := newFarm(t, "", netip.Addr{})
	far, machine := common.site.AddLink(), common.near.AddMachine()
	machines := []rig.Machine{far.AddMachine(), far.AddMachine()}
	node, configuration := farmNode{machine.Install(), machine}, balancing
	var farms []*farm
	for family, address := range balancedAddresses {
		common.forward, common.service = "ipip", netip.AddrPortFrom(address, balancedPort)
		common.routeTo(node)
		for _, m := range machines {
			m.Script("%s", common.backendSetUp())
		}
		for protocol := range healthPorts {
			f := new(*common)
			f.name, f.protocol = protocol+"-"+family, protocol
			for _, m := range machines {
				f.serveOn(m, 1)
			}
			farms, configuration = append(farms, f), configuration+f.balancer()
		}
	}
	node.Configure("%s", configuration)
	node.Start()

	for _, f := range farms {
		t.Log(f.name)
		flows := f.open(30)
		for _, b := range f.backends {
			own, _ := b.split(flows)
			switch {
			case len(own) == 0:
				t.Fatalf("%s got no flow", b.address)
			case f.protocol == "udp":
				f.wantLargestDatagramCarried(own[0])
			default:
				_, err := f.exchange(own[0], 256<<10)
				must.Succeed(t, err)
			}
			// The next flow must find the tunnel's size for itself.
			f.client.Script("ip -4 route flush cache; ip -6 route flush cache")
		}
		f.wantKept("full-size packets", flows)
	}
	wantBalance(t, node.Appliance)
}

// wantLargestDatagramCarried checks that what just fits the tunnel passes, and
// that the sender of more is told so.
func (f *farm) wantLargestDatagramCarried(flow farmFlow) {
	f.t.Helper()
	_, err := f.exchange(flow, f.datagramFilling(1500-f.headerSize()))
	must.Succeed(f.t, err)
	if _, err := f.exchange(flow, f.datagramFilling(1500)); !errors.Is(err, syscall.EMSGSIZE) {
		f.t.Fatalf("a datagram too big for the tunnel gave %v, want EMSGSIZE", err)
	}
}
