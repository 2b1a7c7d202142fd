package rpcproxy

import (
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
	"github.com/cutwater/cutwater/userspace/internal/upstream"
)

// A Listener is the routes of one rpc listener, ready to serve. It never changes.
type Listener struct {
	proxy    *Proxy
	name     string
	timeouts config.ListenerTimeouts
	root     *route
}

// A route is a config.Route with its names resolved.
type route struct {
	*config.Route
	limits   router.Limits
	upstream *upstream.Group // nil for a group
	children []*route
}

// Compile changes nothing that serves. The listener keeps references into settings.
func (p *Proxy) Compile(settings *config.Listener, table *router.Table) *Listener {
	root := p.compileRoute(&config.Route{Routes: settings.Routes}, table)
	return &Listener{proxy: p, name: settings.Name, timeouts: settings.Timeouts, root: root}
}

func (p *Proxy) compileRoute(source *config.Route, table *router.Table) *route {
	compiled := &route{Route: source, limits: p.Router.Limits(source.Limits), upstream: table.Upstream(source.Proxy)}
	for i := range source.Routes {
		compiled.children = append(compiled.children, p.compileRoute(&source.Routes[i], table))
	}
	return compiled
}

// find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route.
func (r *route) find(client netip.Addr, method uint32) *route {
	holdsClient := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	holdsMethod := func(r config.Range) bool { return uint32(r.First) <= method && method <= uint32(r.Last) }
	for _, child := range r.children {
		from, methods := child.Match.From, child.Match.RPCMethods
		if (len(from) == 0 || slices.ContainsFunc(from, holdsClient)) && (len(methods) == 0 || slices.ContainsFunc(methods, holdsMethod)) {
			return child.find(client, method)
		}
	}
	return r
}
