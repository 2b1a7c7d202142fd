package match

import (
	"bytes"
	"strings"
)

// A hostIndex holds the positions of a List's routes by their hosts, each list in ascending order.
type hostIndex struct {
	exact       map[string][]int
	children    map[string][]int // by what follows "*."
	descendants map[string][]int // by what follows "**."
	firstLabels map[string][]int // by what precedes ".*"
	// longestAncestor is the length of the longest key of descendants. It bounds what a long host costs.
	longestAncestor int
}

func (x *hostIndex) add(pattern string, position int) {
	switch {
	case strings.HasPrefix(pattern, "*."):
		addPosition(&x.children, pattern[len("*."):], position)
	case strings.HasPrefix(pattern, "**."):
		ancestor := pattern[len("**."):]
		addPosition(&x.descendants, ancestor, position)
		x.longestAncestor = max(x.longestAncestor, len(ancestor))
	case strings.HasSuffix(pattern, ".*"):
		addPosition(&x.firstLabels, strings.TrimSuffix(pattern, ".*"), position)
	default:
		addPosition(&x.exact, pattern, position)
	}
}

func addPosition(table *map[string][]int, key string, position int) {
	if *table == nil {
		*table = map[string][]int{}
	}
	(*table)[key] = append((*table)[key], position)
}

// appendLists appends the lists of the patterns that a name fits.
func (x *hostIndex) appendLists(lists [][]int, name []byte) [][]int {
	lists = appendListOf(lists, x.exact, name)
	if len(x.children)+len(x.descendants)+len(x.firstLabels) == 0 {
		return lists
	}
	if dot := bytes.IndexByte(name, '.'); 0 < dot && dot < len(name)-1 {
		lists = appendListOf(lists, x.children, name[dot+1:])
		lists = appendListOf(lists, x.firstLabels, name[:dot])
	}
	for i := max(1, len(name)-x.longestAncestor-1); i < len(name); i++ {
		if name[i] == '.' {
			lists = appendListOf(lists, x.descendants, name[i+1:])
		}
	}
	return lists
}

func appendListOf(lists [][]int, table map[string][]int, key []byte) [][]int {
	if positions := table[string(key)]; positions != nil {
		return append(lists, positions)
	}
	return lists
}
