package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/capacity"
)

const (
	maxAlso        = 1024 // in all listeners together
	maxExceptPorts = 256  // in each listener
)

// Claim is a range of TCP ports, on every address of a prefix, that a listener takes.
type Claim struct {
	Position Position
	Prefix   netip.Prefix // masked, and never IPv4-mapped
	Ports    Range
	// Listener is an index into Config.Listeners, and Via is its address whose sockets accept.
	Listener int
	Via      Address
}

// String spells the claim as the file does.
func (c Claim) String() string {
	host := c.Prefix.String()
	if c.Prefix.IsSingleIP() {
		host = c.Prefix.Addr().String()
	}
	return net.JoinHostPort(host, c.Ports.String())
}

// IsBound reports whether the claim is no more than the address on which its sockets listen.
func (c Claim) IsBound() bool {
	return c.Prefix.IsSingleIP() && c.String() == c.Via.Address
}

// Covers reports whether the claim takes any connection from a socket that is bound there.
func (c Claim) Covers(bound netip.AddrPort) bool {
	return c.Ports.Contains(int(bound.Port())) && c.Prefix.Overlaps(addressesOf(bound.Addr()))
}

// Steered returns what the kernel must steer for `also`, without the excepted ports.
// The first that fits a connection takes it: the longest prefix, then the narrowest range.
//
// A listener's own address beats any range. So a port on which one listens
// everywhere is cut out of ranges, and a single address that they cover is a claim too.
func (c *Config) Steered() (steered []Claim) {
	var written, single []Claim
	everywhere := map[bool][]Range{} // by Is4
	for i, listener := range c.Listeners {
		written = append(written, listener.Also...)
		for _, own := range listener.boundClaims(i) {
			if is4 := own.Prefix.Addr().Is4(); own.Prefix.IsSingleIP() {
				single = append(single, own)
			} else {
				everywhere[is4] = append(everywhere[is4], own.Ports)
			}
		}
	}
	slices.SortStableFunc(written, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(b.Prefix.Bits(), a.Prefix.Bits()), cmp.Compare(a.Ports.size(), b.Ports.size()))
	})
	for _, claim := range written {
		excepted := slices.Clone(c.Listeners[claim.Listener].ExceptPorts)
		if claim.Ports.size() > 1 {
			excepted = append(excepted, everywhere[claim.Prefix.Addr().Is4()]...)
		}
		for _, ports := range claim.Ports.without(mergeRanges(excepted)) {
			claim.Ports = ports
			steered = append(steered, claim)
		}
	}
	single = slices.DeleteFunc(single, func(own Claim) bool {
		bound := netip.AddrPortFrom(own.Prefix.Addr(), uint16(own.Ports.First))
		return !slices.ContainsFunc(steered, func(claim Claim) bool { return claim.Covers(bound) })
	})
	return append(single, steered...)
}

// LeaveOut adds a port to a listener's except_ports, as if the file had named it.
func (c *Config) LeaveOut(listener, port int) {
	excepted := &c.Listeners[listener].ExceptPorts
	*excepted = mergeRanges(append(*excepted, Range{port, port}))
	for i, limit := range c.Firewall.Limits {
		if limit.DefaultPorts {
			c.Firewall.Limits[i].Ports = listenerPorts(c.Listeners)
		}
	}
}

// boundClaims returns the listener's own TCP addresses as claims.
func (l Listener) boundClaims(index int) (claims []Claim) {
	for _, address := range l.Addresses {
		for _, bound := range address.AddrPorts() {
			claims = append(claims, Claim{l.Position, addressesOf(bound.Addr()), Range{int(bound.Port()), int(bound.Port())}, index, address})
		}
	}
	return claims
}

// parseAlso leaves the prefix invalid for ":ports".
func parseAlso(text string) (claim Claim, err error) {
	host, ports, err := net.SplitHostPort(text)
	if err != nil {
		return claim, fmt.Errorf(`%s is not addresses and ports; write "192.0.2.0/24:8000-8999", "[2001:db8::/64]:443" or ":8000-8999"`, quote(text))
	}
	if claim.Ports, err = rangeWithin(1, 65535)(ports); err == nil && host != "" {
		claim.Prefix, err = ParsePrefix(host)
	}
	return claim, err
}

// decodeAlso reads `also` and `except_ports` of the listener that will have this index.
func (d *decoder) decodeAlso(s *section, listener *Listener, index int) {
	also, except := s.get("also"), s.get("except_ports")
	if excepted := except.list(); len(excepted) > maxExceptPorts {
		except.fail("there are %d, and the limit is %d; merge them into ranges", len(excepted), maxExceptPorts)
	}
	listener.ExceptPorts = mergeRanges(parseList(except, rangeWithin(1, 65535)))
	if except != nil && also == nil {
		except.fail(`needs "also", whose ports it leaves out`)
	}
	bound := listener.boundClaims(index)
	for _, item := range also.list() {
		if d.alsoEntries++; d.alsoEntries > maxAlso {
			item.fail("the listeners have more than %d of these; merge them into wider prefixes and ranges", maxAlso)
			return
		}
		claim, ok := parse(item, parseAlso)
		if !ok || len(listener.Addresses) == 0 {
			continue
		}
		claim.Position, claim.Listener = item.position, index
		claims := claim.through(bound)
		if len(claims) == 0 {
			item.fail(`no address of this listener takes TCP in the family of %s; add one, or listen on ":PORT" for both families`, quote(item.text))
		} else if len(claim.Ports.without(listener.ExceptPorts)) == 0 {
			d.warn(item.position, "except_ports leaves nothing of %s", quote(item.text))
		}
		listener.Also = append(listener.Also, claims...)
	}
}

// through ties a claim to the first bound address of each family that it is for.
func (c Claim) through(bound []Claim) (claims []Claim) {
	for _, everything := range []netip.Prefix{addressesOf(netip.IPv4Unspecified()), addressesOf(netip.IPv6Unspecified())} {
		i := slices.IndexFunc(bound, func(own Claim) bool { return own.Prefix.Overlaps(everything) })
		if tied := c; i >= 0 && (!c.Prefix.IsValid() || c.Prefix.Overlaps(everything)) {
			tied.Prefix, tied.Via = cmp.Or(c.Prefix, everything), bound[i].Via
			if tied.Prefix.Addr().IsUnspecified() && tied.Prefix.IsSingleIP() {
				tied.Prefix = everything // as in a listener's address
			}
			claims = append(claims, tied)
		}
	}
	return claims
}

// checkClaimedOnce refuses two listeners' claims of which neither is the more specific.
func (d *decoder) checkClaimedOnce() {
	earlier := map[netip.Prefix][]Claim{}
	for i, listener := range d.config.Listeners {
		for _, own := range listener.boundClaims(i) {
			earlier[own.Prefix] = append(earlier[own.Prefix], own)
		}
	}
	for _, listener := range d.config.Listeners {
		for _, claim := range listener.Also {
			if i := slices.IndexFunc(earlier[claim.Prefix], func(rival Claim) bool { return d.tie(claim, rival) }); i >= 0 {
				rival := earlier[claim.Prefix][i]
				d.fail(claim.Position, "also: %s overlaps %s, already claimed at %s, and neither is more specific; narrow one of them", claim, rival, rival.Position)
			}
			earlier[claim.Prefix] = append(earlier[claim.Prefix], claim)
		}
	}
}

// checkTableSize counts as the loader does: one entry for each prefix
// and each piece into which the ends of all ranges cut its ports.
func (d *decoder) checkTableSize() {
	steered := d.config.Steered()
	var edges []int
	ports := map[netip.Prefix][]Range{}
	for _, claim := range steered {
		edges = append(edges, claim.Ports.First, claim.Ports.Last+1)
		ports[claim.Prefix] = append(ports[claim.Prefix], claim.Ports)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	entries := 0
	for _, ranges := range ports {
		for _, merged := range mergeRanges(ranges) {
			first, _ := slices.BinarySearch(edges, merged.First)
			end, _ := slices.BinarySearch(edges, merged.Last+1)
			entries += end - first
		}
	}
	if entries > capacity.Destinations {
		d.fail(steered[len(steered)-1].Position,
			"also: the prefixes and the port ranges that cut across them need %d table entries, and the limit is %d; merge some", entries, capacity.Destinations)
	}
}

// tie compares two claims on one prefix.
func (d *decoder) tie(a, b Claim) bool {
	shared := Range{max(a.Ports.First, b.Ports.First), min(a.Ports.Last, b.Ports.Last)}
	if nested := (shared == a.Ports) != (shared == b.Ports); nested || shared.size() <= 0 || a.Listener == b.Listener {
		return false
	}
	excepted := slices.Concat(d.config.Listeners[a.Listener].ExceptPorts, d.config.Listeners[b.Listener].ExceptPorts)
	return len(shared.without(mergeRanges(excepted))) > 0
}
