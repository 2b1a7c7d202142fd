package nginx

import (
	"maps"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

const (
	maxBranches = 1024    // of one script
	maxSteps    = 20_000  // of one run
	maxRuns     = 500_000 // in all
	maxNesting  = 4       // of named locations that lead to one another
)

// A run plays one kind of request through a server or a location, and builds the route for it.
//
// The code that it runs is written as if the request were known. Wherever it is not, test picks an
// outcome, and explore runs the code again until every outcome has had its turn.
type run struct {
	*site
	*choices
	route    *route
	captured *pcre.Pattern // whose groups the route uses

	place       *location // nil in the server's own script
	conf        *block    // whose settings apply: the place, or an if within it
	serverSteps int       // how much of the server's script has run
	variables   map[string]value
	path, query value
	prefix      string // that the current path is known to have

	isRewritten bool
	isStopped   bool // the script has ended
	mustReroute bool
	nesting     int
	inError     bool
	testedFile  bool
	isLimited   bool   // by limit_req
	isCounted   bool   // by limit_conn
	upstream    string // the module that passes the request on, if any
}

// choices are the outcomes of a run's tests.
type choices struct {
	outcomes []bool // those to repeat, and then those picked
	tested   []conditions
	steps    int
	failure  *directive
}

func (s *site) start(conf *block, place *location) *run {
	x := &run{site: s, conf: conf, place: place, variables: map[string]value{}, path: currentPath, query: currentQuery, prefix: "/"}
	for _, name := range s.names {
		if name.pattern != nil {
			x.captureNothing(name.pattern)
		}
	}
	return x
}

// test reports whether the request meets the conditions.
func (x *run) test(all conditions) bool {
	if len(all) == 0 || !x.step() {
		return len(all) == 0
	}
	if all[0].key == "from" {
		x.goByAddress()
	}
	const remembered = 64 // a test that is forgotten only adds a route that no request reaches
	for i := max(0, len(x.tested)-remembered); i < len(x.tested); i++ {
		if x.tested[i].equal(all) {
			return x.outcomes[i]
		}
	}
	x.tested = append(x.tested, all)
	if len(x.outcomes) < len(x.tested) {
		x.outcomes = append(x.outcomes, true)
	}
	return x.outcomes[len(x.tested)-1]
}

// step reports whether the run may go on.
func (x *run) step() bool {
	x.steps++
	if x.steps > maxSteps {
		x.refuse(x.conf.directive, "this takes too many steps to work out")
	}
	return x.failure == nil
}

// refuse makes the route a 503.
func (x *run) refuse(d *directive, format string, args ...any) {
	if x.failure == nil {
		x.failure = d
		x.report(d, format+", so these requests get 503", args...)
	}
}

func (x *run) isDone() bool { return x.failure != nil || len(x.route.action.Entries) > 0 }

// explore returns a route for each way in which play can go from the state of x. A way that ends with no
// action gets none, and its requests pass all of the routes.
func (x *run) explore(source *directive, play func(*run)) (routes []*route) {
	var passing []conditions
	var outcomes []bool
	for branches := 1; ; branches++ {
		x.runs++
		if branches > maxBranches || x.runs > maxRuns {
			x.report(source, "this splits into too many routes, so these requests get 503")
			return []*route{x.refusal(source)}
		}
		y := *x
		y.choices, y.variables, y.captured = &choices{outcomes: outcomes}, maps.Clone(x.variables), nil
		y.route = &route{source: source, comment: x.where(source)}
		play(&y)
		var met conditions
		for i, all := range y.tested {
			if y.outcomes[i] {
				met = append(met, all...)
			}
		}
		if y.isDone() {
			routes = appendUnlessAlike(routes, y.finish(met, passing))
		} else {
			passing = append(passing, met)
		}
		outcomes = y.outcomes[:len(y.tested)]
		for len(outcomes) > 0 && !last(outcomes) {
			outcomes = outcomes[:len(outcomes)-1]
		}
		if len(outcomes) == 0 {
			return routes
		}
		outcomes[len(outcomes)-1] = false
	}
}

// finish gives the route its conditions. Those that failed need no mention, since earlier routes take
// their requests, unless those were to pass.
func (x *run) finish(met conditions, passing []conditions) *route {
	r := x.route
	if x.failure != nil {
		r = x.refusal(x.failure)
	} else if x.captured != nil {
		r.when = append(r.when, matching("path_regex", "", x.captured)[0])
	}
	var excluded conditions
	for _, all := range passing {
		if all = all.without(met); len(all) > 0 {
			excluded = append(excluded, not(all)...)
		}
	}
	r.when = slices.Concat(met, excluded, r.when)
	return r
}

// appendUnlessAlike drops the routes at the end whose requests r would treat the same.
func appendUnlessAlike(routes []*route, r *route) []*route {
	for len(routes) > 0 && len(r.when.without(last(routes).when)) == 0 && r.actsLike(last(routes)) && r.action.Get("strip_prefix") == nil {
		routes = routes[:len(routes)-1]
	}
	return append(routes, r)
}

// nest returns the route that play makes of a request that the route of x hands on.
func (x *run) nest(source *directive, play func(*run)) *route {
	y := *x
	y.path, y.query, y.prefix, y.isRewritten, y.upstream = currentPath, currentQuery, "/", false, ""
	nested := x.group(source, nil, y.explore(source, play))
	x.route.nested = append(x.route.nested, nested)
	return nested
}
