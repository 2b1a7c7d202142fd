package routing

import (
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
func (s *Shared) CompileStream(routes []config.Route, upstreams Upstreams) *StreamRoute {
	return s.streamRoute(&config.Route{Routes: routes}, upstreams)
}

func (s *Shared) streamRoute(source *config.Route, upstreams Upstreams) *StreamRoute {
	compiled := &StreamRoute{Route: source, Limits: s.Limits(source.Limits), Upstream: upstreams.Groups[source.Proxy]}
	for i := range source.Routes {
		child := &source.Routes[i]
		compiled.children.Add(s.streamRoute(child, upstreams), child.Conditions())
	}
	return compiled
}

// Find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route.
func (r *StreamRoute) Find(request *match.Request) *StreamRoute {
	if child, found := r.children.First(request); found {
		return child.Find(request)
	}
	return r
}
