package router

import (
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A StreamRoute is a config.Route of a tcp or rpc listener, with its names resolved.
type StreamRoute struct {
	*config.Route
	Limits   Limits
	Upstream *upstream.Group // nil for a group
	children match.List[*StreamRoute]
}

// CompileStream returns a group that holds the routes, and keeps references into them.
func (r *Router) CompileStream(routes []config.Route, table *Table) *StreamRoute {
	return r.streamRoute(&config.Route{Routes: routes}, table)
}

func (r *Router) streamRoute(source *config.Route, table *Table) *StreamRoute {
	compiled := &StreamRoute{Route: source, Limits: r.limits(source.Limits), Upstream: table.upstreams[source.Proxy]}
	for i := range source.Routes {
		child := &source.Routes[i]
		compiled.children.Add(r.streamRoute(child, table), child.Match.Compile())
	}
	return compiled
}

// Payer returns whom the budget charges for the connection of a client, which a PROXY header may have
// named. A trusted proxy speaks for many, so it is nobody.
func (r *Router) Payer(client netip.Addr) netip.Addr {
	if client = client.WithZone(""); client.IsValid() && !r.host.Sources.Trusted(client) {
		return client
	}
	return netip.Addr{}
}

// Find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route.
func (r *StreamRoute) Find(request *match.Request) *StreamRoute {
	if child, found := r.children.First(request); found {
		return child.Find(request)
	}
	return r
}
