package config

import (
	"net/netip"
	"slices"
)

var sshSockets = Address{"tcp", ":22"}.AddrPorts()

// A reach is what a rule matches, in a form that is quick to compare.
type reach struct {
	Rule
	from, to prefixSet
}

// warnOfRules finds rules that cannot mean what they say, in a valid configuration.
func (d *decoder) warnOfRules() {
	firewall := d.config.Firewall
	var deciding []reach
	for _, rule := range firewall.Rules {
		if i := slices.IndexFunc(deciding, func(earlier reach) bool { return earlier.covers(rule) }); i >= 0 {
			d.warn(rule.Position, "no packet reaches this rule, because the one at %s matches first; move this one above it", deciding[i].Position)
		} else if !rule.Observe || firewall.Observe { // a firewall is observed in order to be enforced
			deciding = append(deciding, reach{rule, newPrefixSet(rule.From), newPrefixSet(rule.To)})
		}
	}
	for _, listener := range d.config.Listeners {
		for _, address := range listener.Addresses {
			if rule, closed := d.closedBy(deciding, TCP, address.AddrPorts()); closed {
				d.warn(listener.Position, "the rule at %s drops every connection to %s; add a rule above it that passes tcp to this port", rule.Position, address)
			}
		}
	}
	for _, b := range d.config.Balancers {
		if rule, closed := d.closedBy(deciding, b.ProtocolNumber(), []netip.AddrPort{b.Address}); closed {
			d.warn(b.Position, "the rule at %s drops every packet to %s; add a rule above it that passes %s to this port", rule.Position, b.Address, b.Protocol)
		}
	}
	d.warnOfClaims(deciding)
	if rule, closed := d.closedBy(deciding, TCP, sshSockets); closed && len(rule.Ports) == 0 && len(firewall.Allow) == 0 {
		d.warn(rule.Position, "this rule drops SSH (tcp port 22) from everywhere, open sessions included; pass your SSH port in a rule above it, or put your own address under firewall.allow")
	}
}

// closedBy finds a rule that drops what is left of a protocol's traffic to each of the
// sockets, on each interface, when none before it has passed any.
func (d *decoder) closedBy(rules []reach, protocol uint8, sockets []netip.AddrPort) (closing Rule, closed bool) {
	for _, socket := range sockets {
		if socket.Addr().IsLoopback() {
			return Rule{}, false // its traffic crosses no NIC
		}
		for _, nic := range d.config.Interfaces {
			i := slices.IndexFunc(rules, func(r reach) bool {
				return r.meets(protocol, socket, nic.Name) && (!r.Drop || r.takesAllTo(socket.Addr()))
			})
			if i < 0 || !rules[i].Drop {
				return Rule{}, false
			}
			closing, closed = rules[i].Rule, true
		}
	}
	return closing, closed
}

// meets reports whether the rule matches some of a protocol's packets to a socket.
func (r reach) meets(protocol uint8, socket netip.AddrPort, nic string) bool {
	port := Range{int(socket.Port()), int(socket.Port())}
	return admits(r.Protocols, protocol) && admits(r.Interfaces, nic) && coversPorts(r.Ports, []Range{port}) &&
		r.fitsFamily(socket.Addr().Is4()) && (socket.Addr().IsUnspecified() || r.to.holds(addressesOf(socket.Addr())))
}

// takesAllTo reports whether a rule that meets a socket on the address matches all of its packets.
func (r reach) takesAllTo(address netip.Addr) bool {
	return len(r.SourcePorts) == 0 && r.from.holds(netip.PrefixFrom(address, 0)) && r.to.holds(addressesOf(address))
}

// addressesOf returns those on which a socket that is bound to the address receives.
func addressesOf(bound netip.Addr) netip.Prefix {
	if bound.IsUnspecified() {
		return netip.PrefixFrom(bound, 0)
	}
	return netip.PrefixFrom(bound, bound.BitLen())
}

// covers reports whether r matches every packet that the later rule does.
func (r reach) covers(later Rule) bool {
	return coversEach(r.Protocols, later.Protocols, func(protocol uint8) bool { return admits(r.Protocols, protocol) }) &&
		coversEach(r.Interfaces, later.Interfaces, func(nic string) bool { return admits(r.Interfaces, nic) }) &&
		coversPorts(r.Ports, later.Ports) && coversPorts(r.SourcePorts, later.SourcePorts) &&
		coversEach(r.From, later.From, r.from.holds) && coversEach(r.To, later.To, r.to.holds)
}

func coversPorts(outer, inner []Range) bool {
	return coversEach(outer, inner, func(ports Range) bool { return ports.within(outer) })
}

// coversEach compares two matchers, of which an empty one matches everything.
func coversEach[T any](outer, inner []T, covered func(T) bool) bool {
	return len(outer) == 0 || len(inner) > 0 && !slices.ContainsFunc(inner, func(entry T) bool { return !covered(entry) })
}

func admits[T comparable](matcher []T, value T) bool {
	return len(matcher) == 0 || slices.Contains(matcher, value)
}

// A prefixSet is an address matcher. An empty one holds everything.
type prefixSet map[netip.Prefix]bool

func newPrefixSet(prefixes []netip.Prefix) prefixSet {
	set := prefixSet{}
	for _, prefix := range prefixes {
		set[prefix] = true
	}
	return set
}

func (s prefixSet) holds(prefix netip.Prefix) bool {
	for bits := prefix.Bits(); bits >= 0 && len(s) > 0; bits-- {
		if s[netip.PrefixFrom(prefix.Addr(), bits).Masked()] {
			return true
		}
	}
	return len(s) == 0
}
