package essential

import (
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// isOnLink reports whether the network itself says that a route's range lies on its link.
// That is all there is to show the subnet of an address from DHCPv6, which comes as a /128.
func isOnLink(route netlink.Route) bool {
	return route.Type == unix.RTN_UNICAST && route.Gw == nil && route.Via == nil && prefixOf(route.Dst).Bits() > 0 &&
		(route.Protocol == unix.RTPROT_KERNEL || route.Protocol == unix.RTPROT_RA || route.Protocol == unix.RTPROT_DHCP)
}

// subnetsOf returns, in order, what lies on each address's link within its /24 or /64.
// A wider link is a provider's, and shared with strangers.
func subnetsOf(own []netlink.Addr, onLink []netlink.Route) (subnets []netip.Prefix) {
	for _, address := range own {
		assigned := prefixOf(address.IPNet)
		around := netip.PrefixFrom(assigned.Addr(), 64)
		if assigned.Addr().Is4() {
			around = netip.PrefixFrom(assigned.Addr(), 24)
		}
		ranges := []netip.Prefix{assigned, prefixOf(address.Peer)}
		for _, route := range onLink {
			if route.LinkIndex == address.LinkIndex && route.Dst.Contains(address.IP) {
				ranges = append(ranges, prefixOf(route.Dst))
			}
		}
		for _, subnet := range ranges {
			if !subnet.Overlaps(around) {
				continue
			}
			if subnet.Bits() < around.Bits() {
				subnet = around
			}
			if subnet != assigned || !subnet.IsSingleIP() {
				subnets = append(subnets, subnet.Masked())
			}
		}
	}
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

// prefixOf keeps the host's bits, and gives no valid prefix for nil.
func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	address, _ := netip.AddrFromSlice(network.IP)
	ones, _ := network.Mask.Size()
	return netip.PrefixFrom(address.Unmap(), ones)
}
