package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// maxInherited bounds the settings that add up, over all routes together. Each
// route carries its groups' too, so their size is a product.
const maxInherited = 64 << 20

// scope is what a listener or a group hands down to its routes.
type scope struct {
	protocol  string // the listener's
	group     *node  // nil for a listener
	parent    *scope // nil for a listener
	nested    bool   // it lies in a route that is a value of another
	inPage    bool   // that route is an error page
	settings  Settings
	size      int // of the settings that add up, in the units of node.size
	lineage   lineage
	belowRoot bool // the route or one of its groups asks for a path other than "/"
}

func listenerScope(name, protocol string) scope {
	return scope{
		protocol: protocol,
		lineage:  lineage{listener: name},
		settings: Settings{
			Timeouts: RouteTimeouts{
				Connect:     5 * time.Second,
				Response:    time.Minute,
				Stall:       time.Minute,
				StreamStall: time.Hour,
			},
			WebSocket:  WebSocket{MaxMessage: defaultWebSocketMessage},
			MaxMessage: 4 << 20,
		},
	}
}

// action is a key that says what a route does.
type action struct {
	key       string
	protocols []string
	decode    func(n *node, route *Route, own scope)
	// usesPath is whether strip_prefix and add_prefix mean anything to it.
	usesPath bool
}

func (d *decoder) actions() []action {
	return []action{
		{"proxy", everyProtocol, func(n *node, r *Route, own scope) { r.Proxy = d.decodeProxy(n, own.protocol) }, true},
		{"respond", onlyHTTP, func(n *node, r *Route, _ scope) { r.Respond = decodeRespond(n) }, false},
		{"redirect", onlyHTTP, func(n *node, r *Route, _ scope) { r.Redirect = decodeRedirect(n) }, false},
		{"files", onlyHTTP, func(n *node, r *Route, own scope) { r.Files = d.decodeFiles(n, own) }, true},
		{"php", onlyHTTP, func(n *node, r *Route, own scope) { r.PHP = d.decodePHP(n, own) }, true},
		{"hub", onlyHTTP, func(n *node, r *Route, _ scope) { r.Hub = decodeHub(n) }, false},
		{"connect", onlyHTTP, func(n *node, r *Route, _ scope) { r.Connect = decodeConnect(n) }, false},
		{"reroute", onlyHTTP, func(n *node, r *Route, _ scope) { r.Reroute = decodeReroute(n) }, false},
		{"routes", everyProtocol, func(n *node, r *Route, own scope) { r.Routes = d.decodeRoutes(n.filledList(), own) }, false},
	}
}

func (d *decoder) decodeRoutes(items []*node, parent scope) []Route {
	routes := slices.Grow([]Route(nil), len(items))
	for _, item := range items {
		d.progress.visitedRoute()
		if d.inherited > maxInherited {
			break
		}
		if d.inherited += parent.size; d.inherited > maxInherited {
			item.fail("the routes inherit more than %s of settings in all", humanize.IBytes(maxInherited))
		}
		routes = append(routes, d.decodeRoute(item, parent))
	}
	return routes
}

func (d *decoder) decodeRoute(n *node, parent scope) Route {
	route := Route{Position: n.position}
	if n.recurs(parent.group) {
		return route
	}
	s := n.sectionFor(parent.protocol, routeKeys)
	read(s.get("name"), &route.Name, parseName)
	route.Match = decodeMatch(s, parent.protocol)
	own := parent
	own.group, own.parent = n, &parent
	if written := route.Match.PathRegexps; len(written) > 0 {
		defer d.withGroups(written, Captor{match.CaptorID(written), own.nested})()
	}
	own.lineage = parent.lineage.child(route)
	own.belowRoot = parent.belowRoot || isBelowRoot(route.Match)
	d.decodeSettings(s, &own)
	route.Settings = own.settings
	chosen := d.decodeAction(s, &route, own)
	decodeTargetEdits(s, &route, chosen)
	checkConnectCanMatch(s, route)
	s.finish()
	warnOfProxyPath(s.peek("proxy"), route, own.belowRoot)
	return route
}

// decodeSettings lays a route's own settings over those it inherits.
func (d *decoder) decodeSettings(s *section, own *scope) {
	addsUp := func(key string) *node {
		n := s.get(key)
		if n != nil {
			own.size += n.size
		}
		return n
	}
	addsUpOrFails := func(key string) *node {
		n := addsUp(key)
		if n.saysOff() {
			n.fail("adds to what the route's groups set, which cannot be lifted; remove this key, and move the route out of any group that has it")
			return nil
		}
		return n
	}
	includedBefore := d.included
	settings := &own.settings
	read(s.get("max_body"), &settings.MaxBody, orNone(parseSize))
	read(s.get("buffer"), &settings.Buffer, parseBuffering)
	decodeRouteTimeouts(s.get("timeouts"), own.protocol, &settings.Timeouts)
	decodeWebSocket(s.get("websocket"), &settings.WebSocket)
	read(s.get("max_message"), &settings.MaxMessage, parseRPCSize)
	settings.RequestHeaders = extend(settings.RequestHeaders, decodeHeaderEdits(addsUp("request_headers"), requestSide))
	settings.ResponseHeaders = extend(settings.ResponseHeaders, decodeHeaderEdits(addsUp("response_headers"), responseSide))
	if allow := addsUpOrFails("allow"); allow != nil {
		settings.allowOnly(parseList(allow, ParsePrefix))
	}
	settings.Limits = d.decodeLimits(addsUp("limit"), settings.Limits, own)
	settings.Auth = extend(settings.Auth, d.decodeAuth(addsUpOrFails("basic_auth"), addsUpOrFails("forward_auth")))
	if pages := d.decodeErrorPages(addsUpOrFails("errors"), *own); len(pages) > 0 {
		settings.Errors = append(pages, settings.Errors...)
	}
	if internal, _ := parse(s.get("internal"), parseBool); internal {
		settings.Internal = true
	}
	if mend, given := parse(s.get("mend_location"), parseBool); given {
		settings.KeepLocation = !mend
	}
	read(s.get("compress"), &settings.Compress, parseBool)
	read(s.get("access_log"), &settings.NoAccessLog, parseUnlogged)
	own.size += d.included - includedBefore
}

// extend appends without writing into inherited, which siblings share.
func extend[T any](inherited, own []T) []T {
	return append(slices.Clip(inherited), own...)
}

func decodeRouteTimeouts(n *node, protocol string, timeouts *RouteTimeouts) {
	s := n.sectionFor(protocol, routeTimeoutKeys)
	read(s.get("connect"), &timeouts.Connect, parseTimeout)
	read(s.get("response"), &timeouts.Response, parseTimeout)
	if stall, ok := parse(s.get("stall"), parseTimeout); ok {
		timeouts.Stall, timeouts.StreamStall = stall, stall
	}
	s.finish()
}

func decodeWebSocket(n *node, limits *WebSocket) {
	s := n.section()
	read(s.get("max_message"), &limits.MaxMessage, orNone(parseSize))
	if messages := s.get("messages"); messages != nil {
		limits.Messages = decodeRate(messages)
	}
	s.finish()
}

func parseRPCSize(text string) (int64, error) {
	const ceiling = 16 << 20
	size, err := parseSize(text)
	if text == "none" || err == nil && (size < 1 || size > ceiling) {
		return 0, fmt.Errorf("%s is not from 1 byte to 16MiB, the most that an RPC frame holds", quote(text))
	}
	return size, err
}

// decodeAction returns the route's one action, or nil if it has none.
func (d *decoder) decodeAction(s *section, route *Route, own scope) (chosen *action) {
	var keys []string
	for _, action := range d.actions() {
		if s.offers(action.key) {
			keys = append(keys, action.key)
		}
		n := s.get(action.key)
		if n == nil {
			continue
		}
		action.decode(n, route, own)
		if chosen != nil {
			n.fail("this route already has %q, and a route does one thing", chosen.key)
			continue
		}
		chosen = &action
	}
	if chosen == nil {
		s.lacks("one of " + strings.Join(keys, ", "))
	}
	return chosen
}
