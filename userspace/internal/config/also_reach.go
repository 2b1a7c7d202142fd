package config

import (
	"net/netip"
	"slices"
)

// warnOfClaims finds claims that the rules close, or that take the proxy's own connections.
func (d *decoder) warnOfClaims(rules []reach) {
	for _, listener := range d.config.Listeners {
		for _, claim := range listener.Also {
			if rule, closed := d.claimClosedBy(rules, claim); closed {
				d.warn(claim.Position, "the rule at %s drops every connection to %s; add a rule above it that passes tcp to these ports", rule.Position, claim)
			}
		}
	}
	steered := d.config.Steered()
	for _, upstream := range d.config.Upstreams {
		for _, server := range upstream.Servers {
			target, err := netip.ParseAddrPort(server.Address.Address)
			if err != nil || server.Address.IsRDMA() {
				continue
			}
			i := slices.IndexFunc(steered, func(claim Claim) bool { return claim.Covers(target) })
			// A prefix of length 0 covers only the host's own addresses, and only loopback is sure to be one.
			if i >= 0 && !steered[i].IsBound() && (steered[i].Prefix.Bits() > 0 || target.Addr().IsLoopback()) {
				d.warn(steered[i].Position, "also covers the upstream server %s, so connections to it would come back here; add %d to except_ports", target, target.Port())
			}
		}
	}
}

// claimClosedBy is closedBy for a claim.
func (d *decoder) claimClosedBy(rules []reach, claim Claim) (closing Rule, closed bool) {
	for _, nic := range d.config.Interfaces {
		i := slices.IndexFunc(rules, func(r reach) bool {
			switch {
			case !admits(r.Protocols, TCP) || !admits(r.Interfaces, nic.Name) || !r.fitsFamily(claim.Prefix.Addr().Is4()):
				return false
			case r.Drop:
				return len(r.SourcePorts) == 0 && r.from.holds(netip.PrefixFrom(claim.Prefix.Addr(), 0)) &&
					r.to.holds(claim.Prefix) && coversPorts(r.Ports, []Range{claim.Ports})
			}
			return (len(r.Ports) == 0 || slices.ContainsFunc(r.Ports, claim.Ports.overlaps)) &&
				(len(r.To) == 0 || slices.ContainsFunc(r.To, claim.Prefix.Overlaps))
		})
		if i < 0 || !rules[i].Drop || claim.Prefix.Addr().IsLoopback() {
			return Rule{}, false
		}
		closing, closed = rules[i].Rule, true
	}
	return closing, closed
}
