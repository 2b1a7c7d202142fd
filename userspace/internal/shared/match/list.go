package match

import (
	"bytes"
	"iter"
	"strings"
)

// A List is the routes of one group, in order. It finds those that a host can match at a cost that does
// not depend on how many others there are.
type List[Route any] struct {
	Routes []Route
	// unindexed holds each route's conditions but for its hosts.
	unindexed []All
	// These hold positions in Routes, in ascending order.
	exact    map[string][]int
	wildcard map[string][]int // by what follows "*."
	anyHost  []int
}

// NewList returns an empty list with room for that many routes.
func NewList[Route any](room int) *List[Route] {
	return &List[Route]{Routes: make([]Route, 0, room), unindexed: make([]All, 0, room)}
}

// Add appends a route. Its conditions must start with those of Set.Compile.
func (l *List[Route]) Add(route Route, conditions All) {
	position := len(l.Routes)
	if len(conditions) > 0 && isHost(conditions[0]) {
		l.index(position, conditions[0])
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

func (l *List[Route]) index(position int, hosts Any) {
	if l.exact == nil {
		l.exact, l.wildcard = map[string][]int{}, map[string][]int{}
	}
	for _, entry := range hosts {
		name := string(entry.(host))
		if parent, ok := strings.CutPrefix(name, "*."); ok {
			l.wildcard[parent] = append(l.wildcard[parent], position)
		} else {
			l.exact[name] = append(l.exact[name], position)
		}
	}
}

// positions returns the lists that apply to a host.
func (l *List[Route]) positions(name []byte) [3][]int {
	lists := [3][]int{l.anyHost, l.exact[string(name)]}
	if len(l.wildcard) > 0 {
		if dot := bytes.IndexByte(name, '.'); dot > 0 {
			lists[2] = l.wildcard[string(name[dot+1:])]
		}
	}
	return lists
}

// First returns the earliest route that matches.
func (l *List[Route]) First(r *Request) (route Route, found bool) {
	best := len(l.Routes)
	if best == 0 {
		return route, false
	}
	for _, positions := range l.positions(r.Host) {
		for _, position := range positions {
			if position >= best {
				break
			}
			if l.unindexed[position].Holds(r) {
				best, route, found = position, l.Routes[position], true
			}
		}
	}
	return route, found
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
		for _, positions := range l.positions([]byte(name)) {
			for _, position := range positions {
				if !yield(l.Routes[position]) {
					return
				}
			}
		}
	}
}
