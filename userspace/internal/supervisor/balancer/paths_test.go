package balancer

import (
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader"
)

func TestTheHopFollowsTheHostsRoute(t *testing.T) {
	remote6 := netip.MustParseAddr("2001:db8:1::1")
	for name, c := range map[string]struct {
		server, source netip.Addr
		route          *netlink.Route
	}{
		"IPv4 on the link": {first, testhost.Server4, nil},
		"IPv6 on the link": {testhost.Client6, testhost.Server6, nil},
		"IPv4 gateway":     {remote, testhost.Server4, &netlink.Route{Gw: first.AsSlice()}},
		"IPv6 gateway":     {remote6, testhost.Server6, &netlink.Route{Gw: testhost.Client6.AsSlice()}},
		"IPv4 over IPv6":   {remote, testhost.Server4, &netlink.Route{Via: &netlink.Via{AddrFamily: unix.AF_INET6, Addr: testhost.Client6.AsSlice()}}},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				ours, theirs := l.nics()
				want := loader.Hop{
					Interface: ours.Attrs().Index, From: [6]byte(ours.Attrs().HardwareAddr), To: [6]byte(theirs.Attrs().HardwareAddr),
					Source: c.source, MTU: 1500,
				}
				if c.route != nil {
					c.route.Dst, c.route.LinkIndex, c.route.MTU, want.MTU = only(c.server), want.Interface, 1400, 1400
					l.must(l.Server.Netlink.RouteAdd(c.route))
				}
				l.run(l.farm("forward: ipip", c.server))
				l.await(c.server, loader.AllFlows)
				if got := l.inKernel(c.server).Hop; got != want {
					t.Errorf("got %+v, want %+v", got, want)
				}
				_, warnings := l.Status(nil)
				wantText(t, warnings, "balancer_interface", testhost.NIC)
			})
		})
	}
}

func TestAServerOutOfReachIsLeftOutWithTheCause(t *testing.T) {
	inLab(t, func(l *lab) {
		absent, unrouted := netip.MustParseAddr("198.18.0.99"), netip.MustParseAddr("198.19.2.2")
		l.must(l.Server.Netlink.RouteAdd(&netlink.Route{Dst: only(remote), Gw: first.AsSlice()}))
		l.run(l.farm("", first, remote, unrouted, testhost.Server4, absent))
		l.await(first, loader.AllFlows)
		for server, cause := range map[netip.Addr]string{remote: "it is not on the link", unrouted: "there is no route", testhost.Server4: "it is this host's own"} {
			l.want(server, loader.NoFlows)
			message := "edge.yaml:2: balancer farm cannot use " + server.String() + ": " + cause
			wantText(t, l.warnings(), message)
			wantText(t, Check(l.balancers), message)
		}
		if problems := Check(l.balancers); len(problems) != 3 {
			t.Errorf("Check found %v", problems)
		}
		l.want(absent, loader.NoFlows)
		wantText(t, l.warnings(), "198.18.0.99 does not answer ARP")

		l.must(l.Client.AddAddresses(testhost.NIC, netip.PrefixFrom(absent, 16)))
		l.await(absent, loader.AllFlows)
	})
}

func TestAnIPv6TunnelThatNoClientCouldFitIsLeftOut(t *testing.T) {
	inLab(t, func(l *lab) {
		ours, _ := l.nics()
		for mtu, problems := range map[int]int{1319: 1, 1320: 0} {
			l.must(l.Server.Netlink.LinkSetMTU(ours, mtu))
			if got := Check(l.farm("forward: ipip", testhost.Client6)); len(got) != problems {
				t.Errorf("with an MTU of %d, Check found %v", mtu, got)
			}
		}
	})
}

func TestAChangedEthernetAddressReachesTheKernel(t *testing.T) {
	inLab(t, func(l *lab) {
		l.run(l.farm("", first))
		l.await(first, loader.AllFlows)
		ours, theirs := l.nics()
		changed := [6]byte{2, 0, 0, 0, 0, 7}
		l.must(l.Client.Netlink.LinkSetHardwareAddr(theirs, changed[:]))
		l.must(l.Server.Netlink.NeighDel(&netlink.Neigh{LinkIndex: ours.Attrs().Index, IP: first.AsSlice()}))
		must.Eventually(l, "the hop changes", func() bool { return l.inKernel(first).Hop.To == changed })
	})
}

func TestARestartKeepsTheHopOfANeighbourThatIsSlowToAnswer(t *testing.T) {
	inLab(t, func(l *lab) {
		l.run(l.farm("", first))
		l.await(first, loader.AllFlows)
		before := l.inKernel(first)
		l.restart()
		ours, theirs := l.nics()
		l.must(l.Client.Netlink.LinkSetARPOff(theirs))
		l.must(l.Server.Netlink.NeighDel(&netlink.Neigh{LinkIndex: ours.Attrs().Index, IP: first.AsSlice()}))
		l.install(l.balancers)
		if after := l.inKernel(first); after != before {
			t.Errorf("the server went from %+v to %+v", before, after)
		}

		l.paths.refresh([]netip.Addr{first}, time.Now().Add(grace))
		if err := l.paths.to(first).problem; !errors.Is(err, errSilent) {
			t.Errorf("after the grace, its problem is %v", err)
		}
	})
}

func TestAPermanentNeighbourStaysPermanent(t *testing.T) {
	inLab(t, func(l *lab) {
		ours, _ := l.nics()
		fixed := net.HardwareAddr{2, 0, 0, 0, 0, 9}
		l.must(l.Server.Netlink.NeighAdd(&netlink.Neigh{LinkIndex: ours.Attrs().Index, IP: first.AsSlice(), HardwareAddr: fixed, State: netlink.NUD_PERMANENT}))
		l.install(l.farm("", first))
		entries, err := l.Server.Netlink.NeighList(ours.Attrs().Index, unix.AF_INET)
		l.must(err)
		if to := l.inKernel(first).Hop.To; to != [6]byte(fixed) || len(entries) != 1 || entries[0].State != netlink.NUD_PERMANENT {
			t.Errorf("the hop leads to %x, and the table holds %+v", to, entries)
		}
	})
}

// Not every kernel that runs the tests has VLANs, so the survey is told of these links.
func TestARouteLeavesByTheNICBeneathItsVLAN(t *testing.T) {
	attributes := func(index, parent int, name string) netlink.LinkAttrs {
		return netlink.LinkAttrs{Index: index, ParentIndex: parent, Name: name, NetNsID: -1, MTU: 1500, EncapType: "ether", HardwareAddr: []byte{2, 0, 0, 0, 0, byte(index)}}
	}
	tables := survey{links: map[int]netlink.Link{
		1: &netlink.Device{LinkAttrs: attributes(1, 0, "eth0")},
		2: &netlink.Vlan{LinkAttrs: attributes(2, 1, "eth0.7"), VlanId: 7, VlanProtocol: netlink.VLAN_PROTOCOL_8021Q},
		3: &netlink.Vlan{LinkAttrs: attributes(3, 2, "eth0.7.8"), VlanId: 8, VlanProtocol: netlink.VLAN_PROTOCOL_8021Q},
		4: &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 4, Name: "wg0", EncapType: "none", MTU: 1420}},
	}}
	var got route
	want := route{nic: "eth0", hop: loader.Hop{Interface: 1, VLAN: 7, MTU: 1500, From: [6]byte{2, 0, 0, 0, 0, 2}}}
	if err := tables.leaveBy(2, &got); err != nil || got != want {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	wantText(t, tables.leaveBy(3, &route{}), "only one 802.1Q tag")
	wantText(t, tables.leaveBy(4, &route{}), "wg0, which is not Ethernet")
}
