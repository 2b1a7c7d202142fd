package nginx

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// A location is one of nginx's, or a server as the outermost.
type location struct {
	*block
	parent   *location
	modifier string // "", "=", "^~", "~" or "@"
	path     string
	pattern  *pcre.Pattern
	prefix   string // that all of its requests have

	exact, prefixes, expressions []*location // the prefixes are sorted, longest first
}

func (s *site) newLocation(b *block, parent *location) *location {
	l := &location{block: b, parent: parent, prefix: "/"}
	if parent != nil {
		s.readLocation(l)
	}
	for _, child := range b.children {
		if child.Name != "location" {
			continue
		}
		switch inner := s.newLocation(child, l); {
		case inner.modifier == "@":
			s.named[inner.path] = inner
		case inner.pattern != nil:
			l.expressions = append(l.expressions, inner)
		case l.pattern != nil || !isPossiblePath(inner.path) || !strings.HasPrefix(inner.path, l.prefix): // nginx never finds it
		case inner.modifier == "=":
			l.exact = append(l.exact, inner)
		default:
			l.prefixes = append(l.prefixes, inner)
		}
	}
	slices.SortStableFunc(l.prefixes, func(a, b *location) int { return cmp.Compare(len(b.path), len(a.path)) })
	return l
}

func (s *site) readLocation(l *location) {
	l.path = last(l.Args)
	if len(l.Args) > 1 {
		l.modifier = l.Args[0]
	} else {
		for _, modifier := range []string{"=", "^~", "~*", "~"} {
			if path, found := strings.CutPrefix(l.path, modifier); found {
				l.modifier, l.path = modifier, path
				break
			}
		}
	}
	switch {
	case l.modifier == "~" || l.modifier == "~*":
		pattern, err := s.pattern(l.path, l.modifier == "~*")
		if err != nil {
			s.breaks(l.block, l.directive, "%v", err)
			pattern = pcre.Widen(l.path)
		}
		if l.mayRefuse() {
			pattern = pattern.WithLastLineFeed()
		}
		l.modifier, l.pattern, l.prefix = "~", pattern, l.parent.prefix
		if pattern.Anchored && strings.HasPrefix(pattern.Start, l.prefix) {
			l.prefix = pattern.Start
		}
	case strings.HasPrefix(l.path, "@"):
		l.modifier = "@"
	default:
		l.path = cmp.Or(l.path, "/")
		l.prefix = l.path
	}
}

// mayRefuse reports whether the block has a guard of its own.
func (b *block) mayRefuse() bool {
	found := b.isBroken
	walk(b.Block, func(d *directive) {
		isRefusal := d.Name == "return" && len(d.Args) > 0 && strings.IndexAny(d.Args[0], "45") == 0
		found = found || isRefusal || slices.Contains([]string{"deny", "auth_basic", "auth_request", "internal"}, d.Name)
	})
	return found
}

// contains reports whether a location within l, at any depth, passes the test.
func (l *location) contains(test func(*location) bool) bool {
	return slices.ContainsFunc(slices.Concat(l.exact, l.prefixes, l.expressions), func(inner *location) bool {
		return test(inner) || inner.contains(test)
	})
}

// An entry says which requests go to a location, if no earlier entry has taken them.
type entry struct {
	when      conditions
	place     *location
	addsSlash bool // the request lacks only the last slash of a proxying location, and is redirected
}

// entries returns the server's locations in an order in which the first match is nginx's choice.
func (l *location) entries() []entry {
	final, _ := l.order(nil, true)
	return append(final, entry{place: l})
}

// order follows ngx_http_core_find_location for the locations within l. An exact location or an expression
// is final. A prefix is only tentative while an expression further out could still take the request;
// isClosed says that none can.
func (l *location) order(within conditions, isClosed bool) (final, tentative []entry) {
	taken := map[string]bool{} // the paths that are taken whole
	for _, inner := range l.exact {
		taken[inner.path] = true
		final = append(final, entry{when: append(negations(within), is("exact_path", inner.path)...), place: inner})
	}
	for _, inner := range slices.Concat(l.exact, l.prefixes) {
		bare, endsInSlash := strings.CutSuffix(inner.path, "/")
		if !endsInSlash || !inner.passesOn() || bare == "" || taken[bare] || len(bare) < len(l.prefix) {
			continue
		}
		if !slices.ContainsFunc(l.prefixes, func(other *location) bool { return other.path == bare }) {
			taken[bare] = true
			final = append(final, entry{append(negations(within), is("exact_path", bare)...), inner, true})
		}
	}

	var waiting []*location // the prefixes whose own entries come after the expressions
	var shielded conditions // keeps the expressions from the requests of a waiting ^~
	for _, inner := range l.prefixes {
		var notLonger conditions
		for _, longer := range waiting {
			if strings.HasPrefix(longer.path, inner.path) && longer.path != inner.path {
				notLonger = append(notLonger, not(hasPrefix(longer.path, false))...)
			}
		}
		own := append(negations(within), hasPrefix(inner.path, taken[strings.TrimSuffix(inner.path, "/")])...)
		isSettled := isClosed && (inner.modifier == "^~" || len(l.expressions) == 0)
		innerFinal, innerTentative := inner.order(slices.Concat(own, notLonger), isSettled)
		final = append(final, innerFinal...)
		if isSettled {
			final = append(append(final, innerTentative...), entry{when: slices.Concat(own, notLonger), place: inner})
			continue
		}
		waiting, tentative = append(waiting, inner), append(append(tentative, innerTentative...), entry{when: own, place: inner})
		if inner.modifier == "^~" {
			shielded = append(shielded, not(append(conditions{{key: "prefix", texts: []string{inner.path}}}, notLonger...))...)
		}
	}
	for _, inner := range l.expressions {
		own := slices.Concat(within, shielded, inner.conditions())
		innerFinal, _ := inner.order(own, true)
		final = append(append(final, innerFinal...), entry{when: own, place: inner})
	}
	if isClosed {
		return append(final, tentative...), nil
	}
	return final, tentative
}

// conditions returns those of an expression. One that is only a prefix leaves path_regex free for another.
func (l *location) conditions() conditions {
	if p := l.pattern; p.Text == "^"+regexp.QuoteMeta(p.Start) && p.Unless == "" && isPossiblePath(p.Start) {
		return hasPrefix(p.Start, false)
	}
	return matching("path_regex", "", l.pattern)
}

// negations leaves out the prefix of a location, which the paths of those within it repeat.
func negations(all conditions) conditions {
	return slices.DeleteFunc(slices.Clone(all), func(c condition) bool { return c.key == "prefix" })
}

func (l *location) passesOn() bool {
	return l.own["proxy_pass"] != nil || l.own["fastcgi_pass"] != nil || l.own["grpc_pass"] != nil
}

// find returns the location that nginx picks for a path, and whether no expression further out is tried.
func (l *location) find(path string) (found *location, isFinal bool) {
	if i := slices.IndexFunc(l.exact, func(inner *location) bool { return inner.path == path }); i >= 0 {
		return l.exact[i], true
	}
	found = l
	if i := slices.IndexFunc(l.prefixes, func(inner *location) bool { return strings.HasPrefix(path, inner.path) }); i >= 0 {
		if found, isFinal = l.prefixes[i].find(path); isFinal || l.prefixes[i].modifier == "^~" {
			return found, isFinal
		}
	}
	for _, inner := range l.expressions {
		if inner.pattern.Matches(path) {
			found, _ = inner.find(path)
			return found, true
		}
	}
	return found, false
}

func (s *site) locationOf(path string) *location {
	found, _ := s.top.find(path)
	return found
}

// routesOf returns the routes for an entry's requests.
func (s *site) routesOf(e entry) []*route {
	place, x := e.place, s.enter(e.place)
	var routes []*route
	switch {
	case place.isBroken:
		routes = []*route{s.refusal(place.directive)}
	case place.isInternal() && (e.addsSlash || s.isAsked(place)):
		routes = x.explore(place.directive, (*run).notFound)
	case e.addsSlash:
		routes = x.explore(place.directive, func(y *run) {
			y.redirect(place.directive, http.StatusMovedPermanently, join(text(escapePath(place.path)), placeholder("?current_query")))
		})
	case place == s.top:
		routes = x.explore(place.directive, (*run).serve)
	case place.limitExcept() != nil:
		routes = x.explore(place.directive, (*run).playLocation)
	default:
		routes = x.routesFor((*run).serve)
	}
	whole := s.group(place.directive, e.when, routes)
	whole.comment = s.where(place.directive)
	if whole.isGivenUp {
		whole.comment = s.where(whole.source)
	}
	if !place.isInternal() || e.addsSlash || s.isAsked(place) || whole.isGivenUp {
		return []*route{whole}
	}
	if !s.reroutesTo(place) {
		whole.markInternal()
		return []*route{whole}
	}
	direct := s.group(place.directive, append(slices.Clip(e.when), condition{key: "rerouted"}), x.explore(place.directive, (*run).notFound))
	return []*route{direct, whole}
}

func (x *run) notFound() { x.answer(x.conf.directive, http.StatusNotFound) }

func (x *run) playLocation() {
	if x.isExcepted() {
		x.serve()
	} else {
		x.playThen(x.place.script, (*run).serve)
	}
}

func (l *location) isInternal() bool { return l.nearest("internal") != nil }

// isAsked reports whether auth_request uses the location.
func (s *site) isAsked(place *location) bool {
	return slices.ContainsFunc(s.asked, func(path string) bool { return s.locationOf(path) == place })
}

// reroutesTo reports whether one of the server's internal redirects may lead to the location.
func (s *site) reroutesTo(place *location) bool {
	return s.leadsTo(s.reroutes, place) || slices.ContainsFunc(s.indexes, place.singlesOut)
}

// leadsTo reports whether one of the targets, as written, may lie in the location.
func (s *site) leadsTo(targets []string, place *location) bool {
	return slices.ContainsFunc(targets, func(target string) bool {
		path, _, _ := strings.Cut(target, "?")
		start, _, varies := strings.Cut(path, "$")
		if !varies {
			return s.locationOf(path) == place
		}
		return s.locationOf(start) == place || strings.HasPrefix(place.prefix, start) || strings.HasPrefix(start, place.prefix) && place.pattern != nil
	})
}

func (r *route) markInternal() {
	if len(r.routes) == 0 {
		r.action.Entries = slices.Insert(r.action.Entries, 0, outline.Entry{Key: "internal", Value: true})
	}
	for _, child := range r.routes {
		child.markInternal()
	}
}

func (l *location) limitExcept() *block {
	if i := slices.IndexFunc(l.children, func(child *block) bool { return child.Name == "limit_except" }); i >= 0 {
		return l.children[i]
	}
	return nil
}

// isExcepted moves to the settings of limit_except if it covers the method. nginx then runs no script.
func (x *run) isExcepted() bool {
	except := x.place.limitExcept()
	if except == nil || x.test(is("methods", strings.Fields(strings.ToUpper(strings.Join(except.Args, " ")))...)) {
		return false
	}
	x.conf = except
	if except.isBroken {
		x.failure = except.directive
	}
	return true
}
