package config

import (
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// maxComparisons bounds the pairs of routes that one configuration's audit compares: a few seconds' work.
const maxComparisons = 25_000_000

// A branch is a route with its conditions compiled.
type branch struct {
	*Route
	conditions match.All
	children   []*branch
}

func branchesOf(routes []Route) (branches []*branch) {
	for i := range routes {
		route := &routes[i]
		branches = append(branches, &branch{route, route.Conditions(), branchesOf(route.Routes)})
	}
	return branches
}

// An audit finds what is wrong with routes only when they are taken together.
type audit struct {
	*decoder
	comparisons int
}

// auditRoutes needs a configuration with no errors.
func (d *decoder) auditRoutes() {
	a := audit{decoder: d}
	for _, listener := range d.config.Listeners {
		a.closeOpenGuards(branchesOf(listener.Routes), nil, nil)
	}
	d.config.Mended = inOrder(d.config.Mended)
	for _, listener := range d.config.Listeners {
		a.warnOfUnreached(branchesOf(listener.Routes), nil, nil)
	}
	if a.comparisons > maxComparisons {
		d.warn(Position{File: d.config.Sources.Main}, `there are too many routes to compare them all; group them by "host" or "path"`)
	}
}

// mayCompare counts one comparison, and reports whether it is within the bound.
func (a *audit) mayCompare() bool {
	a.comparisons++
	return a.comparisons <= maxComparisons
}

// warnOfUnreached takes the conditions of the routes' groups, and the routes that stand before each of those.
func (a *audit) warnOfUnreached(routes []*branch, groups match.All, before []*match.List[*branch]) {
	siblings := match.NewList[*branch](len(routes))
	before = append(slices.Clip(before), siblings)
	for _, route := range routes {
		a.progress.visitedRoute()
		requests := slices.Concat(groups, route.conditions)
		if route.conditions.Excludes(groups) {
			a.warn(route.Position, "no request reaches this route, because it asks for what its group rules out; a child's path is the whole path")
		} else if owner := a.ownerOf(requests, before); owner != nil {
			a.warn(route.Position, "no request reaches this route, because the one at %s matches first; move this one above it", owner.Position)
		} else {
			a.warnOfUnreached(route.children, requests, before)
			siblings.Add(route, route.conditions)
		}
	}
}

// ownerOf returns one of the routes that between them take all of the requests, or nil.
func (a *audit) ownerOf(requests match.All, before []*match.List[*branch]) (owner *branch) {
	taken := requests.Throughout(func(part match.All) bool {
		for _, list := range before {
			for owner = range list.Candidates(part) {
				if !a.mayCompare() {
					return false
				}
				if owner.conditions.Covers(part) {
					return true
				}
			}
		}
		return false
	})
	if !taken {
		return nil
	}
	return owner
}
