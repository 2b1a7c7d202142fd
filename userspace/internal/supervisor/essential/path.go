package essential

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// MayCross reports whether packets from a peer to one of the host's addresses may arrive through
// a NIC. They may come the way that the replies leave, or to the interface that has the address.
// In doubt, it says yes.
func MayCross(nic string, peer, own netip.Addr) bool {
	link, err := netlink.LinkByName(nic)
	if err != nil {
		return false
	}
	routes, err := netlink.RouteGetWithOptions(peer.AsSlice(), &netlink.RouteGetOptions{SrcAddr: own.AsSlice(), FIBMatch: true})
	if err != nil || len(routes) == 0 || peer.IsLinkLocalUnicast() {
		return true
	}
	route := routes[0]
	if route.Type == unix.RTN_LOCAL {
		return false
	}
	links, linksErr := netlink.LinkList()
	addresses, addressesErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if linksErr != nil || addressesErr != nil {
		return true
	}
	reached := above(link, links)
	return reached[route.LinkIndex] ||
		slices.ContainsFunc(route.MultiPath, func(hop *netlink.NexthopInfo) bool { return reached[hop.LinkIndex] }) ||
		slices.ContainsFunc(addresses, func(address netlink.Addr) bool { return reached[address.LinkIndex] && address.IP.Equal(own.AsSlice()) })
}

// above returns the indexes of a link and of those that get its packets: its bond, bridge or VLANs, and theirs.
func above(base netlink.Link, links []netlink.Link) map[int]bool {
	reached := map[int]bool{}
	var climb func(lower *netlink.LinkAttrs)
	climb = func(lower *netlink.LinkAttrs) {
		reached[lower.Index] = true
		for _, link := range links {
			upper := link.Attrs()
			// A veth's parent is its peer, and a parent in another namespace has an index of that one.
			stacked := upper.ParentIndex == lower.Index && link.Type() != "veth" && upper.NetNsID < 0
			if !reached[upper.Index] && (stacked || upper.Index == lower.MasterIndex) {
				climb(upper)
			}
		}
	}
	climb(base.Attrs())
	return reached
}
