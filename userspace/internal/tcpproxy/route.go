package tcpproxy

import (
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
)

// find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route. It calls name only when the outcome depends on
// it, since a client that waits for its server's greeting would not answer.
func find(r *router.StreamRoute, client netip.Addr, name func() string) *router.StreamRoute {
	holdsClient := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	for _, child := range r.Children {
		from, patterns := child.Match.From, child.Match.SNI
		if len(from) > 0 && !slices.ContainsFunc(from, holdsClient) {
			continue
		}
		if len(patterns) == 0 || covers(patterns, name()) {
			return find(child, client, name)
		}
	}
	return r
}

func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return config.MatchesName(pattern, name) })
}
