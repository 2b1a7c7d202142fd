package tcpproxy

import (
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
	"github.com/cutwater/cutwater/userspace/internal/upstream"
)

// A route is a config.Route with its names resolved.
type route struct {
	*config.Route
	limits   router.Limits
	upstream *upstream.Group // nil for a group
	children []*route
}

func (p *Proxy) compileRoute(source *config.Route, table *router.Table) *route {
	compiled := &route{Route: source, limits: p.Router.Limits(source.Limits), upstream: table.Upstream(source.Proxy)}
	for i := range source.Routes {
		compiled.children = append(compiled.children, p.compileRoute(&source.Routes[i], table))
	}
	return compiled
}

// find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route. It calls name only when the outcome depends on
// it, since a client that waits for its server's greeting would not answer.
func (r *route) find(client netip.Addr, name func() string) *route {
	holdsClient := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	for _, child := range r.children {
		from, patterns := child.Match.From, child.Match.SNI
		if len(from) > 0 && !slices.ContainsFunc(from, holdsClient) {
			continue
		}
		if len(patterns) == 0 || covers(patterns, name()) {
			return child.find(client, name)
		}
	}
	return r
}

func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return config.MatchesName(pattern, name) })
}
