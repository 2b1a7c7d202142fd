package match

import "slices"

// everyPath is a condition that each route meets without saying so.
var everyPath = Any{newPathPrefix("/")}

// Covers reports that a holds whenever other does. In doubt it says no.
func (a All) Covers(other All) bool {
	for _, key := range a {
		if !slices.ContainsFunc(other, key.covers) && !key.covers(everyPath) {
			return false
		}
	}
	return true
}

func (key Any) covers(other Any) bool {
	for _, inner := range other {
		if !slices.ContainsFunc(key, func(outer Matcher) bool { return outer.Covers(inner) }) {
			return false
		}
	}
	return true
}

// Excludes reports that no request meets both. In doubt it says no.
func (a All) Excludes(other All) bool {
	return slices.ContainsFunc(a, func(key Any) bool { return slices.ContainsFunc(other, key.excludes) })
}

func (key Any) excludes(other Any) bool {
	for _, one := range key {
		for _, another := range other {
			if !one.Excludes(another) && !another.Excludes(one) {
				return false
			}
		}
	}
	return true
}

// Throughout reports whether test is true of a as a whole, or else of each of its parts. The parts of
// "host: [x, y]" are "host: x" and "host: y", which different routes may cover.
func (a All) Throughout(test func(part All) bool) bool {
	if test(a) {
		return true
	}
	i := slices.IndexFunc(a, func(key Any) bool { return len(key) > 1 })
	if i < 0 {
		return false
	}
	part := slices.Clone(a)
	for j := range a[i] {
		part[i] = a[i][j : j+1]
		if !part.Throughout(test) {
			return false
		}
	}
	return true
}
