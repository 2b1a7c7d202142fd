//go:build bonding

// This test has a build tag because many test kernels have no bonding driver.

package loader

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

func TestABondFiltersAllMembers(t *testing.T) {
	server, client := testhost.NewHost(t), testhost.NewHost(t)
	members := []string{"left", "right"}
	for _, name := range members {
		must.Succeed(t, netlab.Connect(netlab.End{Host: server, NIC: name}, netlab.End{Host: client, NIC: name}))
	}
	for _, host := range []*netlab.Host{server, client} {
		bond := netlink.NewLinkBond(netlink.LinkAttrs{Name: "bond0"})
		bond.Mode = netlink.BOND_MODE_BALANCE_RR
		err := host.Netlink.LinkAdd(bond)
		if errors.Is(err, unix.EOPNOTSUPP) {
			testhost.Skip(t, "the kernel has no bonding driver")
		}
		must.Succeed(t, err)
		for _, name := range members {
			must.Succeed(t, host.Netlink.LinkSetDown(device(t, host, name)))
			must.Succeed(t, host.Netlink.LinkSetMaster(device(t, host, name), bond))
		}
		must.Succeed(t, host.Netlink.LinkSetUp(bond))
	}
	must.Succeed(t, server.AddAddresses("bond0", netip.PrefixFrom(ipv4.server, 16)))
	must.Succeed(t, client.AddAddresses("bond0", netip.PrefixFrom(ipv4.client, 16), netip.PrefixFrom(ipv4.bystander, 16)))
	w := newFlow(t, testhost.Network{Server: server, Client: client}, ipv4)

	r := openRig(t, server, "")
	r.mustAttach(t, "bond0", Native)
	must.Succeed(t, r.SetBans(hostBans(ipv4.client)))
	const count = 10 // the client's bond takes turns between its members
	for range count {
		send(t, w.client, w.server.LocalAddr(), []byte("banned"))
	}
	r.awaitBanDrops(t, count)
	if got := r.stats(t).Interfaces[0]; got.Name != "bond0" || got.Packets < count-1 {
		t.Errorf("counted %+v", got)
	}

	s := &site{rig: r, network: testhost.Network{Server: server, Client: client}}
	must.Succeed(t, r.apply(Policy{}))
	s.ask(t, w.server, ipv4)
	receive(t, w.server, []byte("answer"))
	must.Succeed(t, r.ReplyProblem())

	must.Succeed(t, r.ReplaceBans(nil))
	listener := listenForCookies(t, server, cookiePort)
	s.expectCookies(t, listener, ipv4.server, r.applyCookies(t, cookiePolicy(CookiesAlways)))
}
