package rig

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// Site is a router with a bridge for each link. It has no route out.
type Site struct {
	Router Host
	t      testing.TB
	links  byte
}

// Link is one of a site's bridges: 198.18.N.0/24 and 2001:db8:N::/64, where the router is host 1.
type Link struct {
	// Bridge is the router's interface on the link.
	Bridge string

	site          *Site
	device        *netlink.Bridge
	number, hosts byte
}

// Machine is a host on a link, by the interface testhost.NIC. Its default routes lead to the router.
type Machine struct {
	Host
	IPv4, IPv6 netip.Addr
}

// NewSite returns a site with no links, which ends with the test.
func NewSite(t testing.TB) *Site {
	t.Helper()
	Program(t, "ip") // for scripts
	site := &Site{Router: newNamespace(t), t: t}
	site.Router.setSysctls("1", "ipv4/ip_forward", "ipv6/conf/all/forwarding")
	return site
}

// newNamespace spares a host duplicate address detection, which would keep IPv6
// silent for a second, and the reverse-path filter that it may inherit from the machine.
func newNamespace(t testing.TB) Host {
	t.Helper()
	host := Inside(t, testhost.NewHost(t))
	host.setSysctls("0", "ipv6/conf/all/accept_dad", "ipv6/conf/default/accept_dad", "ipv4/conf/all/rp_filter", "ipv4/conf/default/rp_filter")
	return host
}

func (h Host) setSysctls(value string, names ...string) {
	h.t.Helper()
	for _, name := range names {
		must.Succeed(h.t, h.namespace.Do(func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }))
	}
}

// AddLink adds a link with only the router on it.
func (s *Site) AddLink() *Link {
	s.t.Helper()
	s.links++
	link := &Link{Bridge: fmt.Sprint("bridge", s.links), site: s, number: s.links, hosts: 1}
	link.device = &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	link.device.Name, link.device.Flags = link.Bridge, net.FlagUp
	link.device.HardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, link.number} // or it would change as ports join
	must.Succeed(s.t, s.Router.namespace.Netlink.LinkAdd(link.device))
	must.Succeed(s.t, s.Router.namespace.AddAddresses(link.Bridge, link.addresses(1)...))
	return link
}

func (l *Link) addresses(host byte) []netip.Prefix {
	return []netip.Prefix{
		netip.MustParsePrefix(fmt.Sprintf("198.18.%d.%d/24", l.number, host)),
		netip.MustParsePrefix(fmt.Sprintf("2001:db8:%d::%d/64", l.number, host)),
	}
}

// AddMachine plugs a new host into the link, ready for native XDP.
func (l *Link) AddMachine() Machine {
	t, router := l.site.t, l.site.Router
	t.Helper()
	l.hosts++
	host, port := newNamespace(t), fmt.Sprintf("port%d-%d", l.number, l.hosts)
	own := l.addresses(l.hosts)
	must.Succeed(t, netlab.Connect(
		netlab.End{Host: router.namespace, NIC: port},
		netlab.End{Host: host.namespace, NIC: testhost.NIC, Addresses: own},
	))
	must.Succeed(t, router.namespace.Netlink.LinkSetMaster(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: port}}, l.device))
	for _, gateway := range l.addresses(1) {
		must.Succeed(t, host.namespace.Netlink.RouteAdd(&netlink.Route{Gw: gateway.Addr().AsSlice()}))
	}
	return Machine{host, own[0].Addr(), own[1].Addr()}
}

// Script runs shell commands, all of which must succeed, and returns their
// output. It refuses loopback, where they would change the machine's own network.
func (h Host) Script(format string, arguments ...any) string {
	h.t.Helper()
	if h.namespace == nil {
		h.t.Fatalf("a script needs a namespace")
	}
	result := h.Run("sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n"+fmt.Sprintf(format, arguments...))
	if result.Status != 0 {
		h.t.Fatalf("%v", result)
	}
	return result.Stdout
}
