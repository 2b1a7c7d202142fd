package config

import (
	"slices"
	"strings"
)

// pathOwners maps path prefixes to the route that takes everything below them.
type pathOwners map[string]Position

// ownerOf finds the owner of path or of a prefix of it, by whole segments.
func (owners pathOwners) ownerOf(path string) (Position, bool) {
	for ; len(owners) > 0 && path != ""; path = path[:strings.LastIndexByte(path, '/')] {
		if owner, found := owners[path]; found {
			return owner, true
		}
	}
	owner, found := owners["/"]
	return owner, found
}

// ownerOfAll finds an owner if every one of paths has one.
func (owners pathOwners) ownerOfAll(paths []string) (owner Position, found bool) {
	for _, path := range paths {
		if owner, found = owners.ownerOf(path); !found {
			break
		}
	}
	return owner, found
}

// reach returns paths that cover all that m can match.
func (m Match) reach() []string {
	switch {
	case len(m.ExactPaths) > 0:
		return m.ExactPaths
	case len(m.Paths) > 0:
		return m.Paths
	}
	return []string{"/"}
}

// warnOfShadowedRoutes finds routes whose every request an earlier sibling
// takes: one that asks only for a path prefix, and for the same hosts or none.
func (d *decoder) warnOfShadowedRoutes(routes []Route) {
	byHosts := map[string]pathOwners{}
	for _, route := range routes {
		if route.Connect != nil {
			continue // it competes for no ordinary request
		}
		match := route.Match
		hosts := strings.Join(slices.Sorted(slices.Values(match.names())), " ")
		owner, shadowed := byHosts[""].ownerOfAll(match.reach())
		if !shadowed {
			owner, shadowed = byHosts[hosts].ownerOfAll(match.reach())
		}
		if shadowed {
			d.warn(route.Position, "no request reaches this route, because the one at %s matches first; move this one above it", owner)
			continue
		}
		if len(match.ExactPaths)+len(match.PathRegexps)+len(match.Methods)+len(match.From)+len(match.RPCMethods) > 0 {
			continue
		}
		if byHosts[hosts] == nil {
			byHosts[hosts] = pathOwners{}
		}
		for _, path := range match.reach() {
			byHosts[hosts][path] = route.Position
		}
	}
}

// warnOfStrayChildren finds children whose paths were written as if they
// continued their group's.
func (d *decoder) warnOfStrayChildren(group Route) {
	if len(group.Routes) == 0 || len(group.Match.Paths) == 0 {
		return
	}
	inside, above := pathOwners{}, map[string]bool{"/": true}
	for _, path := range group.Match.Paths {
		inside[path] = group.Position
		for ; path != ""; path = path[:strings.LastIndexByte(path, '/')] {
			above[path] = true
		}
	}
	meetsGroup := func(path string) bool {
		_, found := inside.ownerOf(path)
		return found || above[path]
	}
	for _, child := range group.Routes {
		if !slices.ContainsFunc(child.Match.reach(), meetsGroup) {
			d.warn(child.Position, "no request reaches this route, because its path lies outside its group's %s; a child's path is the whole path",
				quote(group.Match.Paths[0]))
		}
	}
}
