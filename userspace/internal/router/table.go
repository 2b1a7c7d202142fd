package router

import (
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/limit"
	"github.com/cutwater/cutwater/userspace/internal/upstream"
)

// A Table is the routes of one configuration, ready to serve. It never changes.
type Table struct {
	listeners []*listener
	servers   *upstream.Set
}

// Handler returns the handler for an index into the configuration's listeners.
func (t *Table) Handler(listenerIndex int) message.Handler { return t.listeners[listenerIndex] }

// A route is a config.Route with its names resolved.
type route struct {
	*config.Route
	paths    []pathPattern
	limits   []*limit.Limit
	children routeList
	action   action
}

// An action answers a request that has passed every stage.
type action interface {
	serve(x *exchange)
}

// Compile builds a table, and changes nothing that serves. The table keeps references into cfg.
func (r *Router) Compile(cfg *config.Config, secrets config.Secrets) (*Table, error) {
	upstreams, servers, err := r.pools.Build(cfg.Upstreams, secrets)
	if err != nil {
		return nil, err
	}
	c := compiler{router: r, upstreams: upstreams}
	table := &Table{servers: servers}
	for _, l := range cfg.Listeners {
		table.listeners = append(table.listeners, &listener{router: r, root: c.route(&config.Route{Routes: l.Routes})})
	}
	return table, nil
}

type compiler struct {
	router    *Router
	upstreams map[string]*upstream.Group
}

func (c *compiler) route(source *config.Route) *route {
	compiled := &route{
		Route:  source,
		paths:  compilePaths(source.Match),
		limits: c.limits(source.Limits),
		action: c.action(source),
	}
	for i := range source.Routes {
		compiled.children.add(c.route(&source.Routes[i]))
	}
	return compiled
}

func (c *compiler) action(source *config.Route) action {
	switch {
	case source.Proxy != "":
		return proxy{c.upstreams[source.Proxy]}
	case source.Respond != nil:
		return respond{source.Respond.Status, []byte(source.Respond.Body)}
	case source.Redirect != nil:
		return redirect{source.Redirect}
	default:
		return notFound{}
	}
}
