package balancer

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var errSilent = errors.New("does not answer ARP or neighbour discovery")

// A neighbour is a server or a gateway on one of the host's links.
type neighbour struct {
	link    int
	address netip.Addr
}

// resolve returns a neighbour's Ethernet address as the kernel knows it now, and has
// the kernel find or confirm it: forwarded packets bypass the stack, so they never would.
func (s survey) resolve(n neighbour) (ethernet [6]byte, err error) {
	table, err := s.neighboursOn(n.link)
	if err != nil {
		return ethernet, fmt.Errorf("cannot read the neighbour table: %w", err)
	}
	entry := table[n.address]
	if needsUse(entry) {
		err = s.netlink.NeighSet(&netlink.Neigh{LinkIndex: n.link, IP: n.address.AsSlice(), Flags: netlink.NTF_USE})
	}
	switch {
	case len(entry.HardwareAddr) == len(ethernet): // the kernel tells only a valid one
		return [6]byte(entry.HardwareAddr), nil
	case err != nil:
		return ethernet, fmt.Errorf("cannot look for %s on the link: %w", n.address, err)
	}
	return ethernet, fmt.Errorf("%s %w on %s", n.address, errSilent, s.links[n.link].Attrs().Name)
}

// needsUse spares the entries that someone else maintains, since NTF_USE would strip
// them of their permanence and their flags.
func needsUse(entry netlink.Neigh) bool {
	const settled = netlink.NUD_PERMANENT | netlink.NUD_NOARP | netlink.NUD_REACHABLE
	return entry.State&settled == 0 && entry.Flags&netlink.NTF_EXT_LEARNED == 0 && entry.FlagsExt == 0
}

func (s survey) neighboursOn(link int) (map[netip.Addr]netlink.Neigh, error) {
	if s.neighbours[link] == nil {
		entries, err := s.netlink.NeighList(link, unix.AF_UNSPEC)
		if err != nil {
			return nil, err
		}
		s.neighbours[link] = map[netip.Addr]netlink.Neigh{}
		for _, entry := range entries {
			if entry.Family == unix.AF_INET || entry.Family == unix.AF_INET6 {
				s.neighbours[link][addressOf(entry.IP)] = entry
			}
		}
	}
	return s.neighbours[link], nil
}
