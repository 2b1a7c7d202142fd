package web

import (
	"reflect"
	"sync"
	"unique"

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
	upstreams map[string]*upstream.Group // for explanations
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
	guards     []guard
	children   *match.List[*route]
	action     action
	stats      routeStats // nil unless metrics are on

	caseHidesGuard bool // ignoring case can lead to a guarded child
	refuses        bool // with a fixed error, or as a group, which answers 404 itself
	refusesTarget  bool // it refuses, and not as the end of a site's routes
	holdsNoScripts bool // it serves only files, and not as the end of a site's routes
	// remembers says that the fields of the request are needed as they came, after an action has edited them.
	remembers bool
	line      int32 // 0 for a group that the file does not have
	file      unique.Handle[string]
	joined    *sync.Map // the table's, of guardedAlsoBy
}

// A conduct is what neighbouring routes mostly have in common, and then share.
type conduct struct {
	config.Settings
	StripPrefix bool
	AddPrefix   string

	errorPages  []errorPage
	intercepts  bool // some error page does
	dropsFields bool // request_headers removes all of the client's
	readsFields bool // header edits or error pages need them as they came
}

// noChildren is shared by all routes but groups.
var noChildren = new(match.List[*route])

// Compile builds a table, and changes nothing that serves. The table keeps references into cfg.
func (r *Router) Compile(cfg *config.Config, secrets config.Secrets, upstreams routing.Upstreams) (*Table, error) {
	c := compiler{
		router: r, upstreams: upstreams.Groups, secrets: secrets, config: cfg, joined: new(sync.Map), patterns: newPatterns(),
		askers: map[string]*forwardAuth{}, addresses: map[string][]string{}, folders: testedFolders{},
	}
	table := &Table{upstreams: upstreams.Groups}
	claims := newClaims(cfg.Forwarding)
	for _, l := range cfg.Listeners {
		c.accelerates = hasInternal(l.Routes)
		root, err := c.route(&config.Route{Routes: l.Routes})
		if err != nil {
			return nil, err
		}
		table.listeners = append(table.listeners, &listener{
			router: r, relayed: l.ProxyProtocol, name: l.Name, claims: claims, root: root,
			patterns: c.patterns, folders: c.folders, accelerates: c.accelerates, maxRequestLine: l.MaxRequestLine,
		})
	}
	return table, nil
}

type compiler struct {
	router    *Router
	upstreams map[string]*upstream.Group
	secrets   config.Secrets
	config    *config.Config
	patterns  *patterns
	folders   testedFolders
	askers    map[string]*forwardAuth // by their settings
	addresses map[string][]string     // see ownOrigins
	passwords map[string]*auth.Users  // by path
	joined    *sync.Map
	recent    [8]*conduct // the latest first

	accelerates bool // the listener has an internal route
	selective   bool // the route or one of its groups takes only some of a site's requests
}

func (c *compiler) conduct(source *config.Route) (*conduct, error) {
	for _, known := range c.recent {
		if known != nil && known.StripPrefix == source.StripPrefix && known.AddPrefix == source.AddPrefix &&
			reflect.DeepEqual(&known.Settings, &source.Settings) {
			return known, nil
		}
	}
	fresh := &conduct{Settings: source.Settings, StripPrefix: source.StripPrefix, AddPrefix: source.AddPrefix}
	c.prepareEdits(fresh)
	if err := c.prepareErrorPages(fresh); err != nil {
		return nil, err
	}
	copy(c.recent[1:], c.recent[:])
	c.recent[0] = fresh
	return fresh, nil
}

func (c *compiler) route(source *config.Route) (compiled *route, err error) {
	defer func(outer bool) { c.selective = outer }(c.selective)
	c.selective = c.selective || !source.TakesWholeSites()
	refuses := source.Refuses() || len(source.Routes) > 0
	c.patterns.addCaptor(source.Match.PathRegexps)
	c.folders.add(source.Match)
	compiled = &route{
		refusesTarget: refuses && c.selective, holdsNoScripts: source.ServesOnlyFiles() && c.selective,
		Name: source.Name, conditions: source.Conditions(), limits: c.router.shared.Limits(source.Limits),
		children: noChildren, refuses: refuses, joined: c.joined,
		file: unique.Make(source.Position.File), line: int32(source.Position.Line),
	}
	compiled.conduct, err = c.conduct(source)
	if err != nil {
		return nil, err
	}
	compiled.remembers = compiled.readsFields || c.accelerates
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

// nested compiles a route that is a value of another, for divert. The result is a group that holds it.
func (c *compiler) nested(source *config.Route) (*route, error) {
	defer func(outer bool) { c.selective = outer }(c.selective)
	c.selective = false
	return c.route(&config.Route{Routes: []config.Route{*source}})
}
