package loader

import "net/netip"

const (
	// MaxRules is the number of rules that a policy can have.
	MaxRules = 1024
	// MaxRuleEntries bounds the prefixes and port ranges of all rules together.
	MaxRuleEntries = 65536
)

// Rule matches a packet that fits all of its matchers; an empty one fits any.
type Rule struct {
	Name               string
	Protocols          []uint8     // IP protocol numbers; ICMP and ICMPv6 are two
	Ports, SourcePorts []PortRange // only TCP and UDP fit these
	From, To           []netip.Prefix
	Interfaces         []string // a bond stands for its members too
	Drop               bool     // otherwise it passes the packet on to the limits
	Observe            bool     // only counts what the rule would drop
}
