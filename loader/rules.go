package loader

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/capacity"
)

// Rule matches a packet that fits all of its matchers; an empty one fits any.
type Rule struct {
	Name               string
	Protocols          []uint8     // IP protocol numbers; ICMP and ICMPv6 are two
	Ports, SourcePorts []PortRange // only TCP and UDP fit these
	From, To           []netip.Prefix
	Interfaces         []string // a bond stands for its members too
	Drop               bool     // otherwise it passes the packet on to the limits
	Observe            bool     // only counts what the rule would drop; a pass stays a pass
}

func checkRules(rules []Rule) error {
	if len(rules) > capacity.Rules {
		return fmt.Errorf("%d rules are too many: merge them into %d", len(rules), capacity.Rules)
	}
	entries := 0
	for _, rule := range rules {
		prefixes, ports := slices.Concat(rule.From, rule.To), slices.Concat(rule.Ports, rule.SourcePorts)
		if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !p.IsValid() }) {
			return fmt.Errorf("rule %q has an invalid prefix", rule.Name)
		}
		if slices.ContainsFunc(ports, PortRange.backwards) {
			return fmt.Errorf("rule %q has a port range that ends before it starts", rule.Name)
		}
		entries += len(prefixes) + len(ports)
	}
	if entries > capacity.RuleEntries {
		return fmt.Errorf("the rules have %d prefixes and port ranges, and %d fit: move long lists into feeds", entries, capacity.RuleEntries)
	}
	return nil
}

func (r PortRange) backwards() bool { return r.Last < r.First }
