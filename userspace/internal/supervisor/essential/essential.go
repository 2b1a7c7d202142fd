// Package essential finds the addresses that this host cannot do without, so
// that no ban or feed cuts it off from them.
package essential

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// An Entry is an address, and what it is to this host.
type Entry struct {
	Address netip.Addr
	Role    string
}

// Set holds the role of each address. Addresses have no zone, and are never IPv4-mapped.
type Set map[netip.Addr]string

// OfHost returns the host's own addresses and the gateways of every routing table.
func OfHost() (Set, error) {
	set, _, err := Survey()
	return set, err
}

// Survey is OfHost, and also returns the subnets of the host's links, but at most the
// /24 or /64 around each of its addresses.
func Survey() (Set, []netip.Prefix, error) {
	set := Set{}
	var onLink []netlink.Route
	add := func(ip net.IP, role string) {
		if address, ok := netip.AddrFromSlice(ip); ok {
			set.Add(address, role)
		}
	}
	addGateways := func(route netlink.Route) bool {
		if isOnLink(route) {
			onLink = append(onLink, route)
		}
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
		return nil, nil, err
	}
	own, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, nil, err
	}
	for _, address := range own {
		add(address.IP, "an address of this host")
	}
	return set, subnetsOf(own, onLink), nil
}

// Add gives an address a role, in place of any other.
func (s Set) Add(address netip.Addr, role string) { s[address.WithZone("").Unmap()] = role }

// ResolverFiles name a system's resolvers, and are relative to its root directory.
// Under systemd-resolved, the first names only a stub and the second the real ones.
var ResolverFiles = []string{"etc/resolv.conf", "run/systemd/resolve/resolv.conf"}

// AddResolvers adds the name servers of the system whose root directory is root.
func (s Set) AddResolvers(root fs.FS) {
	for _, name := range ResolverFiles {
		content, _ := fs.ReadFile(root, name) // a file that cannot be read names no resolver
		for line := range strings.Lines(string(content)) {
			words := strings.Fields(line)
			if len(words) < 2 || words[0] != "nameserver" {
				continue
			}
			if address, err := netip.ParseAddr(words[1]); err == nil {
				s.Add(address, "a resolver of this host")
			}
		}
	}
}

// Sorted returns the entries in the order of their addresses.
func (s Set) Sorted() []Entry {
	essentials := make([]Entry, 0, len(s))
	for address, role := range s {
		essentials = append(essentials, Entry{address, role})
	}
	slices.SortFunc(essentials, func(a, b Entry) int { return a.Address.Compare(b.Address) })
	return essentials
}
