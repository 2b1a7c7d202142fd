package lists

import (
	"cmp"
	"slices"
)

// entry is one prefix of one list.
type entry struct {
	first  key
	length uint8
	list   uint8
}

// run is the addresses after the previous run, up to last.
type run struct {
	last key
	set  Set
}

// cutIntoRuns sorts the entries and returns the fewest runs that cover every
// address. Prefixes nest or are apart, so a stack holds those that are open.
func cutIntoRuns(entries []entry) []run {
	slices.SortFunc(entries, func(a, b entry) int {
		if order := a.first.compare(b.first); order != 0 {
			return order
		}
		return cmp.Compare(a.length, b.length)
	})
	runs := make([]run, 0, 2*len(entries)+1)
	open := []run{{last: lastKey}}
	for _, prefix := range entries {
		for open[len(open)-1].last.compare(prefix.first) < 0 {
			runs, open = extend(runs, open[len(open)-1]), open[:len(open)-1]
		}
		around := open[len(open)-1].set
		if around.Has(int(prefix.list)) {
			continue
		}
		if prefix.first != (key{}) {
			runs = extend(runs, run{prefix.first.previous(), around})
		}
		open = append(open, run{prefix.first.endOfPrefix(prefix.length), around | 1<<prefix.list})
	}
	for _, rest := range slices.Backward(open) {
		runs = extend(runs, rest)
	}
	return runs
}

// extend adds a run, unless it is empty or only lengthens the one before.
func extend(runs []run, next run) []run {
	if len(runs) > 0 {
		previous := &runs[len(runs)-1]
		if previous.last == next.last {
			return runs
		}
		if previous.set == next.set {
			previous.last = next.last
			return runs
		}
	}
	return append(runs, next)
}
