// Package localnet asks the kernel which connections this host would take: the
// prefixes that it delivers locally, and the sockets that listen.
package localnet

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Prefixes returns the destinations of the `local` routes in the local table. Each
// of the host's addresses has one.
func Prefixes() (prefixes []netip.Prefix, err error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("list the local routes: %w", err)
	}
	defer handle.Close()
	_ = handle.SetStrictCheck(true) // only saves time: the kernel then leaves out the other tables
	wanted := &netlink.Route{Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL}
	for family, everything := range map[int]netip.Addr{unix.AF_INET: netip.IPv4Unspecified(), unix.AF_INET6: netip.IPv6Unspecified()} {
		routes, err := handle.RouteListFiltered(family, wanted, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
		// The table does not exist until it has a route.
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EOPNOTSUPP) {
			return nil, fmt.Errorf("list the local routes: %w", err)
		}
		for _, route := range routes {
			prefix := netip.PrefixFrom(everything, 0)
			if route.Dst != nil {
				address, _ := netip.AddrFromSlice(route.Dst.IP)
				bits, _ := route.Dst.Mask.Size()
				prefix = netip.PrefixFrom(address.Unmap(), bits)
			}
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, nil
}
