package firewall

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// A lifeline is an address that the operator cannot do without.
type lifeline struct {
	address netip.Addr
	role    string
}

// checkLockOut refuses bans that would cut the host off from a lifeline. A ban of
// service scope cuts nothing but our own listeners.
func checkLockOut(bans []report.Ban, peers []netip.Addr) error {
	lifelines, err := findLifelines(peers)
	if err != nil {
		return fmt.Errorf("find this host's addresses and gateways: %w; add --force to ban without this check", err)
	}
	for _, ban := range bans {
		// Sorted, so only the first at or after the prefix's start can be inside it.
		i, _ := slices.BinarySearchFunc(lifelines, ban.Prefix.Addr(), func(l lifeline, start netip.Addr) int {
			return l.address.Compare(start)
		})
		if ban.Scope == report.ScopeHost && i < len(lifelines) && ban.Prefix.Contains(lifelines[i].address) {
			return fmt.Errorf("%s covers %s, %s: nothing was banned; add --force if you mean it",
				ban.Prefix, lifelines[i].address, lifelines[i].role)
		}
	}
	return nil
}

// findLifelines returns the peers and the host's addresses and gateways, sorted.
func findLifelines(peers []netip.Addr) ([]lifeline, error) {
	roles := map[netip.Addr]string{}
	add := func(ip net.IP, role string) {
		if address, ok := netip.AddrFromSlice(ip); ok {
			roles[address.Unmap()] = role
		}
	}
	addGateways := func(route netlink.Route) bool {
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw, Via: route.Via}) {
			add(hop.Gw, "a gateway of this host")
			if via, ok := hop.Via.(*netlink.Via); ok {
				add(via.Addr, "a gateway of this host")
			}
		}
		return true
	}
	// A dump that a change interrupted is as good as one taken a moment earlier.
	const everyTable = netlink.RT_FILTER_TABLE
	err := netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{}, everyTable, addGateways)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	own, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	for _, address := range own {
		add(address.IP, "an address of this host")
	}
	for _, peer := range peers {
		add(peer.AsSlice(), "where your SSH session comes from")
	}

	lifelines := make([]lifeline, 0, len(roles))
	for address, role := range roles {
		lifelines = append(lifelines, lifeline{address, role})
	}
	slices.SortFunc(lifelines, func(a, b lifeline) int { return a.address.Compare(b.address) })
	return lifelines, nil
}
