//go:build bonding

// The kernels that lack the bonding driver lack the VLAN driver too.

package loader

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

func TestCookiesCrossAVLANOnlyIfXDPSeesItsTag(t *testing.T) {
	s := newSite(t)
	server := netip.MustParseAddr("198.19.0.1")
	for host, address := range map[*netlab.Host]netip.Addr{s.host: server, s.network.Client: server.Next()} {
		vlan := &netlink.Vlan{LinkAttrs: netlink.LinkAttrs{Name: "vlan7", ParentIndex: device(t, host, testhost.NIC).Attrs().Index}, VlanId: 7}
		must.Succeed(t, host.Netlink.LinkAdd(vlan))
		must.Succeed(t, host.Netlink.LinkSetUp(vlan))
		must.Succeed(t, host.AddAddresses("vlan7", netip.PrefixFrom(address, 24)))
	}
	listener := listenForCookies(t, s.host, cookiePort)
	able := s.applyCookies(t, cookiePolicy(CookiesAlways))
	s.expectCookies(t, listener, server, false) // a veth carries the tag beside the frame

	must.Succeed(t, s.network.Client.Command(t.Context(), testhost.RequireProgram(t, "ethtool"), "-K", testhost.NIC, "txvlan", "off").Run())
	s.expectCookies(t, listener, server, able)
}

func TestAutoServesAVLANBeneathABridgeWhoseTagsAreTakenOff(t *testing.T) {
	s := newSite(t)
	server := netip.MustParseAddr("198.19.0.1")
	const addVLAN = "ip link add vlan7 link " + testhost.NIC + " up type vlan id 7; "
	for host, script := range map[*netlab.Host]string{
		s.host: "ip link add bridge0 up type bridge; ip link set vlan7 master bridge0; ip address add 198.19.0.1/24 dev bridge0",
		// Like a switch, the client takes no untagged frame for the VLAN.
		s.network.Client: "ip address add 198.19.0.2/24 dev vlan7; echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter",
	} {
		if output, err := host.Command(t.Context(), "sh", "-ec", "PATH=$PATH:/usr/sbin; "+addVLAN+script).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	listener := listenForCookies(t, s.host, cookiePort)
	if !s.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	f := newFlooder(t, s.rig)
	must.Eventually(t, "a client is served although XDP answered it", func() bool {
		if !f.press(t) {
			return false
		}
		_, _, answered := s.exchange(t, listener, server)
		return answered
	})
}
