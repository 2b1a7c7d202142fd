package web

import (
	"reflect"
	"sync"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/auth"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A Table is the routes of one configuration, ready to serve. It never changes.
type Table struct {
	listeners []*listener
}

// Handler returns the handler for an index into the configuration's listeners.
func (t *Table) Handler(listenerIndex int) message.Handler { return t.listeners[listenerIndex] }

// A route is a config.Route with its names resolved. It keeps only what requests need, so that a large
// configuration's routes can be freed.
type route struct {
	*conduct
	Name       string
	conditions match.All
	limits     routing.Limits
	errorPages []errorPage
	guards     []guard
	children   *match.List[*route]
	action     action
	stats      routeStats // nil unless metrics are on

	caseHidesGuard bool      // ignoring case can lead to a guarded child
	refuses        bool      // with a fixed error, or as a group, which answers 404 itself
	joined         *sync.Map // the table's, of guardedAlsoBy
}

// A conduct is what neighbouring routes mostly have in common, and then share.
type conduct struct {
	config.Settings
	StripPrefix bool
	AddPrefix   string
}

// noChildren is shared by all routes but groups.
var noChildren = new(match.List[*route])

// Compile builds a table, and changes nothing that serves. The table keeps references into cfg.
func (r *Router) Compile(cfg *config.Config, secrets config.Secrets, upstreams routing.Upstreams) (*Table, error) {
	c := compiler{router: r, upstreams: upstreams.Groups, secrets: secrets, joined: new(sync.Map)}
	table := new(Table)
	claims := newClaims(cfg.Forwarding)
	for _, l := range cfg.Listeners {
		root, err := c.route(&config.Route{Routes: l.Routes})
		if err != nil {
			return nil, err
		}
		table.listeners = append(table.listeners, &listener{router: r, relayed: l.ProxyProtocol, name: l.Name, claims: claims, root: root})
	}
	return table, nil
}

type compiler struct {
	router    *Router
	upstreams map[string]*upstream.Group
	secrets   config.Secrets
	passwords map[string]*auth.Users // by path
	joined    *sync.Map
	recent    [8]*conduct // the latest first
}

func (c *compiler) conduct(source *config.Route) *conduct {
	for _, known := range c.recent {
		if known != nil && known.StripPrefix == source.StripPrefix && known.AddPrefix == source.AddPrefix &&
			reflect.DeepEqual(&known.Settings, &source.Settings) {
			return known
		}
	}
	copy(c.recent[1:], c.recent[:])
	c.recent[0] = &conduct{source.Settings, source.StripPrefix, source.AddPrefix}
	return c.recent[0]
}

func (c *compiler) route(source *config.Route) (compiled *route, err error) {
	compiled = &route{
		conduct: c.conduct(source), Name: source.Name, conditions: source.Conditions(), limits: c.router.shared.Limits(source.Limits),
		children: noChildren, refuses: source.Refuses() || len(source.Routes) > 0, joined: c.joined,
	}
	compiled.errorPages = c.errorPages(source.Errors)
	compiled.guards, err = c.guards(source.Auth)
	if err != nil {
		return nil, err
	}
	compiled.action, err = c.action(source)
	if err != nil {
		return nil, err
	}
	if len(source.Routes) > 0 {
		compiled.children = match.NewList[*route](len(source.Routes))
	}
	for i := range source.Routes {
		child, err := c.route(&source.Routes[i])
		if err != nil {
			return nil, err
		}
		compiled.children.Add(child, child.conditions)
		if child.conditions.Has(match.HeedsCase) && child.isGuarded() || child.conditions.Has(match.CaseExcludes) {
			compiled.caseHidesGuard = true
		}
	}
	return compiled, nil
}
