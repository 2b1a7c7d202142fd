package match

import (
	"iter"
	"slices"
	"strings"
)

// A List is the routes of one group, in order. It finds those that a host can match at a cost that does
// not depend on how many others there are.
type List[Route any] struct {
	Routes []Route
	// unindexed holds each route's conditions but for its hosts.
	unindexed []All
	hosts     hostIndex
	anyHost   []int // positions in Routes, in ascending order
}

// NewList returns an empty list with room for that many routes.
func NewList[Route any](room int) *List[Route] {
	return &List[Route]{Routes: make([]Route, 0, room), unindexed: make([]All, 0, room)}
}

// Add appends a route. Its conditions must start with those of Set.Compile.
func (l *List[Route]) Add(route Route, conditions All) {
	position := len(l.Routes)
	if len(conditions) > 0 && isHost(conditions[0]) {
		for _, entry := range conditions[0] {
			l.hosts.add(string(entry.(host)), position)
		}
		conditions = conditions[1:]
	} else {
		l.anyHost = append(l.anyHost, position)
	}
	l.Routes, l.unindexed = append(l.Routes, route), append(l.unindexed, conditions)
}

func isHost(key Any) bool {
	_, is := key[0].(host)
	return is
}

// usualLists is room for the lists of a host that fits a few patterns of each kind.
const usualLists = 8

// positions appends the lists that apply to a host.
func (l *List[Route]) positions(lists [][]int, name []byte) [][]int {
	return l.hosts.appendLists(append(lists, l.anyHost), name)
}

// First returns the earliest route that matches. It tests no later one, since a test may wait or fail.
func (l *List[Route]) First(r *Request) (route Route, found bool) {
	if len(l.Routes) == 0 {
		return route, false
	}
	lists := l.positions(make([][]int, 0, usualLists), r.Host)
	for {
		position, from := len(l.Routes), -1
		for i, positions := range lists {
			if len(positions) > 0 && positions[0] < position {
				position, from = positions[0], i
			}
		}
		if from < 0 {
			return route, false
		}
		if l.unindexed[position].Holds(r) {
			return l.Routes[position], true
		}
		lists[from] = lists[from][1:]
	}
}

// Meeting yields, in order, the routes from a position on. It may leave out those that have none of the
// hosts that the conditions allow.
func (l *List[Route]) Meeting(conditions All, start int) iter.Seq[Route] {
	i := slices.IndexFunc(conditions, namesExactHosts)
	if i < 0 || len(l.anyHost) == len(l.Routes) {
		return slices.Values(l.Routes[start:])
	}
	lists := [][]int{l.anyHost}
	for _, name := range conditions[i] {
		lists = l.hosts.appendLists(lists, []byte(name.(host)))
	}
	return func(yield func(Route) bool) {
		for next := start; ; next++ {
			next = l.earliest(lists, next)
			if next == len(l.Routes) || !yield(l.Routes[next]) {
				return
			}
		}
	}
}

func namesExactHosts(key Any) bool {
	return isHost(key) && !slices.ContainsFunc(key, func(name Matcher) bool { return strings.Contains(string(name.(host)), "*") })
}

// earliest returns the least position of the lists from start on, or else the number of routes.
func (l *List[Route]) earliest(lists [][]int, start int) int {
	least := len(l.Routes)
	for _, positions := range lists {
		if i, _ := slices.BinarySearch(positions, start); i < len(positions) {
			least = min(least, positions[i])
		}
	}
	return least
}

// Candidates yields, in no order, the routes that may cover the conditions: those that name no host,
// and those that cover the only host that the conditions allow.
func (l *List[Route]) Candidates(conditions All) iter.Seq[Route] {
	var name host
	for _, key := range conditions {
		if len(key) == 1 && isHost(key) {
			name = key[0].(host)
		}
	}
	return func(yield func(Route) bool) {
		for _, positions := range l.positions(make([][]int, 0, usualLists), []byte(name)) {
			for _, position := range positions {
				if !yield(l.Routes[position]) {
					return
				}
			}
		}
	}
}
