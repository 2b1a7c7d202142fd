package config

// decodeNested reads a route that is written as a value in another, whose scope is holder. It inherits
// from the holder's groups. n may be nil.
func (d *decoder) decodeNested(n *node, holder scope) *Route {
	if n == nil {
		return nil
	}
	around := *holder.parent
	around.group, around.lineage, around.nested = holder.group, holder.lineage, true
	around.settings.Internal = false // only its holder leads to it
	routes := d.decodeRoutes([]*node{n}, around)
	if len(routes) == 0 {
		return nil
	}
	return &routes[0]
}

// nested returns the routes that are values in this one's action and settings.
func (r *Route) nested() (routes []*Route) {
	if r.Files != nil && r.Files.OtherwiseRoute != nil {
		routes = append(routes, r.Files.OtherwiseRoute)
	}
	for _, page := range r.Errors {
		if page.Route != nil {
			routes = append(routes, page.Route)
		}
	}
	if r.PHP != nil && r.PHP.Otherwise != nil {
		routes = append(routes, r.PHP.Otherwise)
	}
	return routes
}

// walkRoutes visits every route, a group before its children. A nested one that many inherit is visited once.
func walkRoutes(routes []Route, visit func(*Route)) {
	seen := map[*Route]bool{}
	var walk func(*Route)
	walk = func(route *Route) {
		visit(route)
		for _, nested := range route.nested() {
			if !seen[nested] {
				seen[nested] = true
				walk(nested)
			}
		}
		for i := range route.Routes {
			walk(&route.Routes[i])
		}
	}
	for i := range routes {
		walk(&routes[i])
	}
}
