//go:build vm

// This test has a build tag because it takes over two cards, which only scripts/vm-run has to spare.

package loader

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// virtioNetwork is two hosts joined by the virtual machine's pair of cards.
func virtioNetwork(t *testing.T) testhost.Network {
	cards := strings.Fields(os.Getenv("VM_NICS"))
	if len(cards) != 2 {
		testhost.Skip(t, "needs scripts/vm-run with VM_VIRTIO_NET=1")
	}
	network := testhost.Network{Server: testhost.NewHost(t), Client: testhost.NewHost(t)}
	lendCard(t, cards[0], network.Server, ipv4.server, ipv6.server)
	lendCard(t, cards[1], network.Client, ipv4.client, ipv4.bystander, ipv6.bystander, ipv6.client)
	return network
}

// lendCard moves an idle card into the host until the test ends.
func lendCard(t *testing.T, name string, host *netlab.Host, addresses ...netip.Addr) {
	card, err := netlink.LinkByName(name)
	must.Succeed(t, err)
	if card.Attrs().Flags&net.FlagUp != 0 {
		t.Fatalf("%s is in use", name)
	}
	home, err := netns.Get()
	must.Succeed(t, err)
	t.Cleanup(func() { home.Close() })
	var away netns.NsHandle
	must.Succeed(t, host.Do(func() (err error) {
		away, err = netns.Get()
		return err
	}))
	defer away.Close()

	must.Succeed(t, netlink.LinkSetNsFd(card, int(away)))
	must.Succeed(t, host.Netlink.LinkSetName(device(t, host, name), testhost.NIC))
	card = device(t, host, testhost.NIC)
	t.Cleanup(func() {
		must.Succeed(t, host.Netlink.LinkSetDown(card))
		must.Succeed(t, host.Netlink.LinkSetName(card, name))
		must.Succeed(t, host.Netlink.LinkSetNsFd(card, int(home)))
	})

	must.Succeed(t, host.Netlink.LinkSetUp(card))
	must.Eventually(t, "the card has a carrier", func() bool { return device(t, host, testhost.NIC).Attrs().OperState == netlink.OperUp })
	for _, address := range addresses {
		subnet := netip.PrefixFrom(address, 48)
		if address.Is4() {
			subnet = netip.PrefixFrom(address, 16)
		}
		must.Succeed(t, host.AddAddresses(testhost.NIC, subnet))
	}
}

func TestVirtioNetFiltersRealTrafficNatively(t *testing.T) {
	network := virtioNetwork(t)
	r := openRig(t, network.Server, "")
	if attached := r.mustAttach(t, testhost.NIC, Auto); attached.Mode != Native {
		t.Fatalf("attached as %+v", attached)
	}
	for _, f := range []family{ipv4, ipv6} {
		t.Run(f.name, func(t *testing.T) {
			w := newFlow(t, network, f)
			w.expectArrival(t, w.client, 8)

			before := r.stats(t).Drops["ban"]
			must.Succeed(t, r.SetBans(hostBans(f.client)))
			w.expectFiltered(t)
			send(t, w.client, w.server.LocalAddr(), make([]byte, 4000))
			w.expectArrival(t, w.bystander, 4000)
			r.awaitBanDrops(t, before+1+3) // one datagram, and one in three fragments

			ours, theirs := connect(t, network.Server, network.Client, f.client)
			reply := []byte(strings.Repeat("reply", 2000))
			_, err := theirs.Write(reply)
			must.Succeed(t, err)
			receive(t, ours, reply)

			must.Succeed(t, r.ReplaceBans(nil))
			w.expectArrival(t, w.client, 8)
		})
	}
}
