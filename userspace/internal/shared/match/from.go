package match

import "net/netip"

// A from is an entry of the key "from".
type from struct{ network netip.Prefix }

func newFrom(network netip.Prefix) *from { return &from{network} }

func (f *from) Holds(r *Request) bool { return f.network.Contains(r.Client) }

func (f *from) Covers(other Matcher) bool {
	inner, ok := other.(*from)
	return ok && f.network.Bits() <= inner.network.Bits() && f.network.Overlaps(inner.network)
}

func (f *from) Excludes(other Matcher) bool {
	another, ok := other.(*from)
	return ok && !f.network.Overlaps(another.network)
}

func (f *from) Label() string { return "from " + f.network.String() }
