package nginx

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// A route is one of the output's.
type route struct {
	source  *directive
	comment string
	when    conditions

	settings outline.Map
	// ignored are the settings that make no difference to it, so that it may inherit any.
	ignored []string
	action  outline.Map
	routes  []*route
	nested  []*route // those written as values of its action and its errors

	// stream is the listener of a tcp route. Such a route cannot answer, so the listener is given up for it.
	stream                *listener
	isGivenUp, isNeedless bool
}

// sharedSettings are those that a group may hold for its routes, in the order in which they are written.
var sharedSettings = strings.Fields("allow limit basic_auth forward_auth max_body buffer timeouts compress access_log mend_location request_headers response_headers " + additions)

// additions is a block of response_headers that is kept apart, so that a group can hold it: it only adds
// fields that the route's other edits leave alone.
const additions = "additions"

// upstreamSettings matter only to a route that has an upstream.
var upstreamSettings = []string{"buffer", "timeouts", "mend_location", "request_headers"}

func (t *translator) refusal(source *directive) *route {
	r := &route{source: source, comment: t.where(source), ignored: sharedSettings}
	r.giveUp()
	return r
}

func (r *route) giveUp() (*directive, string) {
	if r.stream != nil {
		_, outcome := r.stream.giveUp()
		return r.source, outcome
	}
	if r.isGivenUp {
		r.when = nil // nothing else is left to refuse
	}
	r.isGivenUp = true
	r.settings, r.routes, r.nested = outline.Map{}, nil, nil
	r.action = *outline.Of("respond", outline.Of("status", http.StatusServiceUnavailable))
	return r.source, "these requests get 503"
}

// Map writes the route.
func (r *route) Map() *outline.Map {
	m := r.when.Map()
	m.Comment, m.Owner = r.comment, r
	if r.isGivenUp {
		m.Comment += ": NOT CARRIED OVER"
	}
	m.Entries = append(m.Entries, r.action.Entries...)
	for _, key := range append(slices.Clip(sharedSettings), "errors") {
		if value := r.settings.Get(key); value != nil && key == additions {
			appendEdits(m, value)
		} else if value != nil {
			m.Set(key, value)
		}
	}
	if len(r.routes) > 0 {
		m.Set("routes", listOf(r.routes))
	}
	return m
}

func listOf(routes []*route) (list outline.List) {
	for _, r := range routes {
		if !r.isNeedless {
			list = append(list, r)
		}
	}
	return list
}

func (r *route) actsLike(other *route) bool {
	return outline.Flow(&r.action) == outline.Flow(&other.action) && outline.Flow(&r.settings) == outline.Flow(&other.settings)
}

// group returns one route that does for the requests what these do. The last must take all that are left.
func (t *translator) group(source *directive, when conditions, routes []*route) *route {
	if end := slices.IndexFunc(routes, func(r *route) bool { return len(r.when) == 0 }); end >= 0 {
		routes = routes[:end+1]
	}
	if len(routes) == 1 {
		only := routes[0]
		only.when = slices.Concat(when, only.when)
		return only
	}
	group := &route{source: source, comment: t.where(source), when: when, routes: routes}
	group.hoist()
	return group
}

var capturePlaceholder = regexp.MustCompile(`\{(\d\}|auth\.)`)

// hoist moves up the settings that all the routes share. Settings add up in Cutwater, so a group cannot
// hold one that any of its routes lacks.
func (r *route) hoist() {
	heirs := slices.Clone(r.routes)
	for i := 0; i < len(heirs); i++ {
		heirs = append(heirs, heirs[i].nested...)
	}
	for _, key := range sharedSettings {
		var values []any
		for _, heir := range heirs {
			if !slices.Contains(heir.ignored, key) {
				values = append(values, heir.settings.Get(key))
			}
		}
		if len(values) == 0 {
			r.ignored = append(r.ignored, key)
		}
		if len(values) == 0 || slices.Contains(values, nil) {
			continue
		}
		text := outline.Flow(values[0])
		if capturePlaceholder.MatchString(text) || slices.ContainsFunc(values[1:], func(value any) bool { return outline.Flow(value) != text }) {
			continue
		}
		r.settings.Set(key, values[0])
		for _, heir := range heirs {
			heir.settings.Delete(key)
		}
	}
}
