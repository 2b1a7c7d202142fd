package router

import "slices"

// Many servers ignore the case of a path or a method. So a request must also pass the guards of the
// route that it would take if Cutwater did.

// refuses includes a group, which answers 404 itself.
func (r *route) refuses() bool { return r.Refuses() || len(r.children.Routes) > 0 }

func (r *route) isGuarded() bool {
	return r.refuses() || r.MaxBody > 0 || len(r.Allow)+len(r.Limits)+len(r.Auth) > 0
}

// hidesGuardByCase reports whether some spelling avoids a guard below a route whose children are compiled.
func (r *route) hidesGuardByCase() bool {
	return slices.ContainsFunc(r.children.Routes, func(child *route) bool {
		return child.caseHidesGuard || child.Match.HeedsCase() && child.isGuarded()
	})
}

// guardedAlsoBy returns a route that acts as r does, for those who pass the guards of both. Each pair
// is joined once, so the configuration bounds the memory.
func (r *route) guardedAlsoBy(other *route) *route {
	if !other.isGuarded() {
		return r
	}
	joined, found := r.joined.Load(other)
	if !found {
		joined, _ = r.joined.LoadOrStore(other, r.join(other))
	}
	return joined.(*route)
}

// join adds only what r lacks, so that what both inherit is charged and asked once.
func (r *route) join(other *route) *route {
	joined := *r
	joined.Route = new(*r.Route)
	joined.Allow = slices.Concat(r.Allow, other.Allow)
	for i, limit := range other.Limits {
		if !slices.Contains(r.Limits, limit) {
			joined.limits.list = append(slices.Clip(joined.limits.list), other.limits.list[i])
		}
	}
	for i, auth := range other.Auth {
		if !slices.Contains(r.Auth, auth) {
			joined.guards = append(slices.Clip(joined.guards), other.guards[i])
		}
	}
	if other.MaxBody > 0 && (r.MaxBody == 0 || other.MaxBody < r.MaxBody) {
		joined.MaxBody = other.MaxBody
	}
	if other.refuses() && !r.refuses() {
		joined.action = other.action
	}
	return &joined
}
