package web

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// maxAddresses bounds the work for one CONNECT, whose client may control the name's records.
const maxAddresses = 16

var errForbiddenTarget = &message.Refusal{Status: http.StatusForbidden, Reason: "the target is not allowed"}

// A tunnelPolicy decides where a CONNECT may lead.
type tunnelPolicy struct {
	allow   []config.ConnectTarget
	lookup  func(ctx context.Context, network, name string) ([]netip.Addr, error)
	isLocal func(netip.Addr) (bool, error)
}

// newTunnelPolicy stays clear of the engine's cache of names, where clients' would displace upstreams'.
func newTunnelPolicy(source *config.Connect) tunnelPolicy {
	return tunnelPolicy{allow: source.Allow, lookup: net.DefaultResolver.LookupNetIP, isLocal: routesToHost}
}

// resolve returns the allowed addresses of a host, at least one. A name that is not allowed is never looked up.
func (p tunnelPolicy) resolve(ctx context.Context, host string, port uint16) (targets []netip.AddrPort, err error) {
	var addresses []netip.Addr
	literal, err := netip.ParseAddr(host)
	isName := err != nil
	named := p.lists(port, func(entry config.ConnectTarget) bool {
		return entry.Host == "*" || isName && match.CoversName(entry.Host, host)
	})
	if !isName {
		addresses = []netip.Addr{literal}
	} else if named {
		if addresses, err = p.lookup(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	err = errForbiddenTarget
	for _, address := range addresses[:min(len(addresses), maxAddresses)] {
		address = address.Unmap().WithZone("")
		allowed := p.lists(port, func(entry config.ConnectTarget) bool { return entry.Prefix.Contains(address) })
		if !allowed && named && isPublic(address) {
			local, failure := p.isLocal(address)
			if allowed = failure == nil && !local; failure != nil {
				err = failure
			}
		}
		if allowed {
			targets = append(targets, netip.AddrPortFrom(address, port))
		}
	}
	if len(targets) == 0 {
		return nil, err
	}
	return targets, nil
}

func (p tunnelPolicy) lists(port uint16, covers func(config.ConnectTarget) bool) bool {
	return slices.ContainsFunc(p.allow, func(entry config.ConnectTarget) bool {
		return entry.Ports.Contains(int(port)) && covers(entry)
	})
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	// internalRanges are those that package netip takes for global and not private.
	internalRanges = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),     // this network
		netip.MustParsePrefix("100.64.0.0/10"), // carrier-grade NAT
		netip.MustParsePrefix("192.0.0.0/24"),  // protocol assignments
		netip.MustParsePrefix("240.0.0.0/4"),   // reserved
		netip.MustParsePrefix("2001::/32"),     // Teredo
	}
)

// isPublic judges an address that a translator would turn into IPv4 as that one.
func isPublic(address netip.Addr) bool {
	switch raw := address.As16(); {
	case nat64.Contains(address):
		address = netip.AddrFrom4([4]byte(raw[12:]))
	case sixToFour.Contains(address):
		address = netip.AddrFrom4([4]byte(raw[2:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() && (address.Is4() || globalIPv6.Contains(address)) &&
		!slices.ContainsFunc(internalRanges, func(internal netip.Prefix) bool { return internal.Contains(address) })
}

// routesToHost asks the kernel each time, because addresses come and go, and a local route needs none.
// It fails if there is no route.
func routesToHost(address netip.Addr) (bool, error) {
	routes, err := netlink.RouteGet(address.AsSlice())
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type != unix.RTN_UNICAST }), err
}
