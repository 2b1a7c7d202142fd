package config

import (
	"iter"
	"net/netip"
	"reflect"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// closeOpenGuards turns each "from" that has no effect into "allow". It goes backwards, so that of several
// routes for several offices only the last is turned, and every office still gets in.
// The screens are the earlier routes of the groups that may have taken the outsiders already.
func (a *audit) closeOpenGuards(routes []*branch, groups match.All, screens []*branch) {
	siblings := match.NewList[*branch](len(routes))
	screens = slices.Clip(screens)
	for _, route := range routes {
		siblings.Add(route, route.conditions)
		if route.isScreen() {
			screens = append(screens, route)
		}
	}
	for i, route := range slices.Backward(routes) {
		if route.isScreen() {
			screens = screens[:len(screens)-1]
		}
		a.closeOpenGuards(route.children, slices.Concat(groups, route.conditions), screens)
		if len(route.Match.From) == 0 || route.Refuses() {
			continue
		}
		unguarded := *route.Route
		unguarded.Match.From = nil
		conditions := unguarded.Conditions()
		requests := slices.Concat(groups, conditions)
		twin := a.twinOfAll(route, requests, a.withoutBlockLists(siblings.Meeting(conditions, i+1), route))
		if twin == nil || a.mayTake(screens, requests) {
			continue
		}
		if len(a.config.Mended) < maxProblems {
			a.config.Mended = append(a.config.Mended, newProblem(route.Position,
				`"from" keeps nobody out, because other clients get the same from the route at %s; write "allow" in its place, or remove this route`, twin.Position))
		}
		route.allowOnlyBelow(route.Match.From)
		route.Match.From, route.conditions = nil, conditions
	}
}

// isScreen reports whether the route takes the clients outside some networks.
func (b *branch) isScreen() bool {
	return slices.ContainsFunc(b.Match.Not, func(set match.Set) bool { return len(set.From) > 0 })
}

// mayTake says yes in doubt, since a file is refused only for what is certain.
func (a *audit) mayTake(routes []*branch, requests match.All) bool {
	return slices.ContainsFunc(routes, func(route *branch) bool { return !a.mayCompare() || !route.conditions.Excludes(requests) })
}

// withoutBlockLists leaves out the refusals of other networks than the model's. They keep those
// networks away with or without it, and everybody else still gets past them.
// A refusal with "not: {from: ...}" is no such list: it is what keeps everybody else out.
func (a *audit) withoutBlockLists(routes iter.Seq[*branch], model *branch) iter.Seq[*branch] {
	insiders := match.Set{From: model.Match.From}.Compile()
	return func(yield func(*branch) bool) {
		for route := range routes {
			isBlockList := route.Refuses() && len(route.Match.From) > 0 && len(route.Match.Not) == 0 &&
				a.mayCompare() && route.conditions.Excludes(insiders)
			if !isBlockList && !yield(route) {
				return
			}
		}
	}
}

func (b *branch) allowOnlyBelow(networks []netip.Prefix) {
	b.allowOnly(networks)
	for _, child := range b.children {
		child.allowOnlyBelow(networks)
	}
}

// twinOfAll returns one of the later routes, if they treat all of the requests just as this route or its children do.
func (a *audit) twinOfAll(route *branch, requests match.All, later iter.Seq[*branch]) (twin *branch) {
	if len(route.children) == 0 {
		alike := requests.Throughout(func(part match.All) bool {
			twin = a.twinOf(route.Route, part, later)
			return twin != nil
		})
		if !alike {
			return nil
		}
		return twin
	}
	children := new(match.List[*branch])
	for _, child := range route.children {
		children.Add(child, child.conditions)
		twin = a.twinOfAll(child, slices.Concat(requests, child.conditions), later)
		if twin == nil {
			return nil
		}
	}
	if a.ownerOf(requests, []*match.List[*branch]{children}) == nil {
		return nil // the group turns some away, which is an effect
	}
	return twin
}

// twinOf returns the route that takes the last of the requests, if all that may take some act as the model does.
func (a *audit) twinOf(model *Route, requests match.All, routes iter.Seq[*branch]) *branch {
	for route := range routes {
		if !a.mayCompare() {
			return nil
		}
		if route.conditions.Excludes(requests) {
			continue
		}
		twin := route
		if len(route.children) > 0 {
			twin = a.twinOf(model, slices.Concat(requests, route.conditions), slices.Values(route.children))
		} else if !reflect.DeepEqual(a.conductOf(*model), a.conductOf(*route.Route)) {
			twin = nil
		}
		if twin == nil || route.conditions.Covers(requests) {
			return twin
		}
	}
	return nil
}

// conduct is what a route does, without where and under which names the file says so.
type conduct struct {
	Route
	upstream Upstream
}

func (a *audit) conductOf(r Route) conduct {
	c := conduct{r, a.config.Upstreams[r.Proxy]}
	c.Position, c.Name, c.Match, c.Proxy = Position{}, "", match.Set{}, ""
	if r.StripPrefix {
		c.Match.Paths, c.Match.ExactPaths = r.Match.Paths, r.Match.ExactPaths
	}
	c.upstream.Position, c.upstream.Name = Position{}, ""
	c.upstream.Servers = edited(c.upstream.Servers, func(server *Server) { server.Position, server.URL = Position{}, "" })
	c.Limits = edited(r.Limits, func(limit *Limit) { limit.Name = "" })
	c.Errors = edited(r.Errors, func(page *ErrorPage) { page.File.Position = Position{} })
	c.Auth = edited(r.Auth, func(auth *Auth) {
		if auth.Basic != nil {
			auth.Basic = &BasicAuth{File: File{Path: auth.Basic.File.Path}, Realm: auth.Basic.Realm}
		}
	})
	if r.Hub != nil {
		c.Hub = new(*r.Hub)
		c.Hub.PublishToken.Position = Position{}
	}
	if r.PHP != nil {
		c.PHP = new(*r.PHP)
		c.PHP.Otherwise = a.placeless(r.PHP.Otherwise)
	}
	return c
}

// placeless returns the conduct of a nested route, which may be nil, with its matchers and its upstream's name.
func (a *audit) placeless(nested *Route) *Route {
	if nested == nil {
		return nil
	}
	route := a.conductOf(*nested).Route
	route.Match, route.Proxy = nested.Match, nested.Proxy
	route.Routes = edited(nested.Routes, func(child *Route) { *child = *a.placeless(child) })
	return &route
}

// edited returns a copy of the list with each item edited.
func edited[T any](list []T, edit func(*T)) (copied []T) {
	for _, item := range list {
		edit(&item)
		copied = append(copied, item)
	}
	return copied
}
