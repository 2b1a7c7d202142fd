//go:build bonding

// The kernels that lack the bonding driver lack the VLAN driver too.

package loader

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

func TestCookiesCrossAVLANOnlyIfXDPSeesItsTag(t *testing.T) {
	s := newSite(t)
	server := netip.MustParseAddr("198.19.0.1")
	for host, address := range map[*netlab.Host]netip.Addr{s.host: server, s.network.Client: server.Next()} {
		vlan := &netlink.Vlan{LinkAttrs: netlink.LinkAttrs{Name: "vlan7", ParentIndex: device(t, host, testhost.NIC).Attrs().Index}, VlanId: 7}
		must(t, host.Netlink.LinkAdd(vlan))
		must(t, host.Netlink.LinkSetUp(vlan))
		must(t, host.AddAddresses("vlan7", netip.PrefixFrom(address, 24)))
	}
	listener := listenForCookies(t, s.host, cookiePort)
	able := s.applyCookies(t, cookiePolicy(CookiesAlways))
	s.expectCookies(t, listener, server, false) // a veth carries the tag beside the frame

	must(t, s.network.Client.Command(t.Context(), testhost.RequireProgram(t, "ethtool"), "-K", testhost.NIC, "txvlan", "off").Run())
	s.expectCookies(t, listener, server, able)
}
