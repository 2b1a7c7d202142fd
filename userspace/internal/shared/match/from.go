package match

import (
	"net/netip"
	"slices"
)

// A from is an entry of the key "from".
type from struct{ network netip.Prefix }

func newFrom(network netip.Prefix) *from { return &from{network} }

func (f *from) Holds(r *Request) bool { return f.includes(r.Client) }

func (f *from) includes(client netip.Addr) bool { return f.network.Contains(client) }

// IsFrom reports whether "from" with these entries holds for the client. A route's "allow" goes by it.
func IsFrom(networks []netip.Prefix, client netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return newFrom(network).includes(client) })
}

func (f *from) Covers(other Matcher) bool {
	inner, ok := other.(*from)
	return ok && f.network.Bits() <= inner.network.Bits() && f.network.Overlaps(inner.network)
}

func (f *from) Excludes(other Matcher) bool {
	another, ok := other.(*from)
	return ok && !f.network.Overlaps(another.network)
}

func (f *from) Label() string { return "from " + f.network.String() }

func (*from) Traits() Traits { return 0 }
