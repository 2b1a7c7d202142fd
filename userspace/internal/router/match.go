package router

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// chooseRoute refuses a path whose route depends on whether ";" starts parameters. To a servlet
// container "/admin;x/y" is "/admin/y", and to other servers it is not.
// Parameters may be cut before or after decoding, which decides whether "%2F" ends them.
func (x *exchange) chooseRoute() bool {
	root := x.route
	x.findRoute()
	if bytes.IndexByte(x.path, ';') < 0 {
		return true
	}
	received, _ := splitTarget(x.target)
	cutFirst, err := appendNormalPath(nil, appendWithoutParameters(nil, received))
	if err == nil && x.routeOf(root, cutFirst) == x.route && x.routeOf(root, appendWithoutParameters(nil, x.path)) == x.route {
		return true
	}
	x.route = root
	x.fail(http.StatusBadRequest, "the path's route depends on the meaning of its semicolon")
	return false
}

// routeOf returns the route that the request would take with another path.
func (x *exchange) routeOf(root *route, path []byte) *route {
	defer func(r *route, p *pathPattern, path []byte) { x.route, x.pattern, x.path = r, p, path }(x.route, x.pattern, x.path)
	x.route, x.path = root, path
	x.findRoute()
	return x.route
}

// findRoute descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route.
func (x *exchange) findRoute() {
	for len(x.route.children.routes) > 0 {
		child, pattern := x.route.children.first(x)
		if child == nil {
			return
		}
		x.route, x.pattern = child, pattern
	}
}

// A routeList is the routes of one group, in order.
type routeList struct {
	routes []*route
	hosts  hostIndex
}

func (l *routeList) add(r *route) {
	l.hosts.add(len(l.routes), r.Match.Hosts)
	l.routes = append(l.routes, r)
}

// first returns the earliest route that matches, or nil.
func (l *routeList) first(x *exchange) (found *route, pattern *pathPattern) {
	best := len(l.routes)
	for _, positions := range l.hosts.candidates(x.host) {
		for _, position := range positions {
			if position >= best {
				break
			}
			if matched, ok := l.routes[position].match(x); ok {
				best, found, pattern = position, l.routes[position], matched
			}
		}
	}
	return found, pattern
}

// match tests every matcher but the host, which the index has seen to.
func (r *route) match(x *exchange) (pattern *pathPattern, ok bool) {
	if tunnel := x.wantsTunnel(); tunnel && !r.tunnels || !tunnel && r.Connect != nil {
		return nil, false
	}
	m := &r.Match
	if len(m.Paths) > 0 {
		if pattern = firstMatch(r.paths[:len(m.Paths)], x.path); pattern == nil {
			return nil, false
		}
	}
	if len(m.ExactPaths) > 0 {
		exact := firstMatch(r.paths[len(m.Paths):], x.path)
		if exact == nil {
			return nil, false
		}
		pattern = cmp.Or(pattern, exact)
	}
	if len(m.Methods) > 0 && !slices.Contains(m.Methods, x.request.Method) {
		return nil, false
	}
	matchesPath := func(expression *regexp.Regexp) bool { return expression.Match(x.path) }
	if len(r.regexps) > 0 && !slices.ContainsFunc(r.regexps, matchesPath) {
		return nil, false
	}
	holdsClient := func(prefix netip.Prefix) bool { return prefix.Contains(x.client) }
	return pattern, len(m.From) == 0 || slices.ContainsFunc(m.From, holdsClient)
}

// compileRegexps lets "." match a line feed, or "%0A" would slip past a route that ends in ".*$".
func compileRegexps(source *config.Route) (expressions []*regexp.Regexp, err error) {
	for _, text := range source.Match.PathRegexps {
		expression, err := regexp.Compile("(?s)" + text)
		if err != nil {
			return nil, fmt.Errorf("%v: path_regex: %w", source.Position, err)
		}
		expressions = append(expressions, expression)
	}
	return expressions, nil
}

// A pathPattern is one entry of path or exact_path.
type pathPattern struct {
	text     string // a prefix has no slash at its end, so the root is ""
	exact    bool
	segments int
}

// compilePaths returns the prefixes, longest first since that is the one to strip, then the exact paths.
func compilePaths(m config.Match) (patterns []pathPattern) {
	for _, path := range m.Paths {
		patterns = append(patterns, newPathPattern(path, false))
	}
	slices.SortFunc(patterns, func(a, b pathPattern) int { return b.segments - a.segments })
	for _, path := range m.ExactPaths {
		patterns = append(patterns, newPathPattern(path, true))
	}
	return patterns
}

func newPathPattern(path string, exact bool) pathPattern {
	pattern := pathPattern{exact: exact}
	for segment := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' }) {
		pattern.text += "/" + segment
		pattern.segments++
	}
	if exact && isSeparator(path[len(path)-1]) {
		pattern.text += "/"
	}
	return pattern
}

func firstMatch(patterns []pathPattern, path []byte) *pathPattern {
	for i := range patterns {
		p := &patterns[i]
		n := len(p.text)
		if len(path) >= n && (len(path) == n || !p.exact && path[n] == '/') && string(path[:n]) == p.text {
			return p
		}
	}
	return nil
}
