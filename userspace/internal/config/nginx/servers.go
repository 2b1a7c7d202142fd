package nginx

import (
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// A site is a server on one listener.
type site struct {
	*section
	listener *listener
	server   *block
	names    []serverName

	top      *location // the server itself, with its locations below it
	named    map[string]*location
	assigned map[string]bool // the variables that it sets anywhere
	reroutes []string        // the targets of its internal redirects, as written
	rewrites []string        // those of them that come from rewrite, after which the server's script does not run again
	indexes  []string        // the names that index may add to a folder's path
	asked    []string        // the paths of auth_request
}

func (t *translator) translateHTTP(s *section) {
	listeners := s.newListeners()
	s.settleLog()
	for _, l := range listeners {
		s.settleTLS(l)
		s.settleHTTP(l)
		if l.closedBy != nil {
			l.routes = []*route{t.refusal(l.closedBy)}
			continue
		}
		var sites []*site
		for _, server := range l.servers {
			sites = append(sites, s.newSite(l, server))
		}
		claimed := claims(sites, sites[slices.Index(l.servers, l.fallback)])
		l.routes = s.refuseEmptyLabels(claimed)
		for _, c := range claimed {
			whole := t.group(c.site.server.directive, c.conditions(), c.site.routes())
			if len(whole.when)+len(whole.settings.Entries)+len(whole.action.Entries) == 0 {
				l.routes = append(l.routes, whole.routes...)
			} else {
				l.routes = append(l.routes, whole)
			}
		}
	}
}

func (s *section) newSite(l *listener, server *block) *site {
	own := &site{section: s, listener: l, server: server, named: map[string]*location{}, assigned: map[string]bool{}}
	own.names = s.namesOf(server)
	for i, name := range own.names {
		if name.rank != regexName {
			continue
		}
		pattern, err := s.pattern(name.text, true)
		if err != nil {
			s.breaks(server, name.source, "%v", err)
			pattern = pcre.Widen(name.text)
		}
		own.names[i].pattern = pattern
	}
	own.top = own.newLocation(server, nil)
	walk(server.Block, own.note)
	for _, d := range slices.Concat(s.http.own["error_page"], s.http.own["index"], s.http.own["auth_request"]) {
		own.note(d)
	}
	if server.nearest("index") == nil {
		own.indexes = append(own.indexes, "index.html")
	}
	walk(server.script, func(d *directive) {
		if d.Name == "rewrite" && len(d.Args) > 2 && !isRedirect(d) && last(d.Args) == "break" { // a location is still to be found
			own.noteRewrite(d)
		}
	})
	return own
}

func (s *site) noteRewrite(d *directive) {
	s.reroutes, s.rewrites = append(s.reroutes, d.Args[1]), append(s.rewrites, d.Args[1])
}

func (s *site) note(d *directive) {
	if d.Name == "index" {
		s.indexes = append(s.indexes, d.Args...)
	}
	switch {
	case len(d.Args) == 0:
	case d.Name == "auth_request" && d.Args[0] != "off":
		s.asked = append(s.asked, d.Args[0])
	case isSet(d):
		s.assigned[variableName(d.Args[0])] = true
	case isReroute(d):
		s.noteRewrite(d)
	case (d.Name == "try_files" || d.Name == "error_page" || d.Name == "index") && strings.IndexAny(last(d.Args), "/$") == 0:
		s.reroutes = append(s.reroutes, last(d.Args))
	}
}

// firstName returns $server_name.
func (s *site) firstName() string {
	if names := s.server.own["server_name"]; names != nil {
		return strings.ToLower(strings.TrimPrefix(names[0].Args[0], "."))
	}
	return ""
}

func takesAll(routes []*route) bool {
	return slices.ContainsFunc(routes, func(r *route) bool { return len(r.when) == 0 })
}

// routes returns those of the server's own script, and then those of its locations.
func (s *site) routes() []*route {
	if s.server.isBroken {
		return []*route{s.refusal(s.server.directive)}
	}
	routes := s.tlsRefusals()
	if len(s.server.script) > 0 {
		routes = append(routes, s.scriptRoutes()...)
	}
	for _, e := range s.top.entries() {
		if takesAll(routes[max(0, len(routes)-1):]) {
			break
		}
		routes = append(routes, s.routesOf(e)...)
	}
	return routes
}

func (s *site) enter(place *location) *run {
	x := s.start(place.block, place)
	x.serverSteps, x.prefix = len(s.server.script), place.prefix
	x.captureLocations(place)
	return x
}

func (x *run) captureLocations(place *location) {
	if place == nil {
		return
	}
	x.captureLocations(place.parent)
	if place.pattern != nil {
		x.capturePath(place.pattern)
	}
}
