package match

import "strings"

// A name pattern is a name, "*.parent" for one more label, "**.parent" for one or more, or "label.*" for
// any name that starts with that label and has more.

// CoversName reports whether a name fits a pattern. A star in the name is a letter like any other.
func CoversName(pattern, name string) bool {
	switch {
	case strings.HasPrefix(pattern, "*."):
		label, rest, _ := strings.Cut(name, ".")
		return label != "" && rest == pattern[len("*."):]
	case strings.HasPrefix(pattern, "**."):
		suffix := pattern[len("**"):]
		return len(name) > len(suffix) && strings.HasSuffix(name, suffix)
	case strings.HasSuffix(pattern, ".*"):
		prefix := pattern[:len(pattern)-len("*")]
		return len(name) > len(prefix) && strings.HasPrefix(name, prefix)
	}
	return pattern != "" && pattern == name
}

// coversPattern reports whether every name that fits inner also fits outer.
func coversPattern(outer, inner string) bool {
	if strings.HasPrefix(outer, "*.") && strings.HasPrefix(inner, "**.") {
		return false
	}
	return CoversName(outer, inner)
}

// NamesOverlap reports whether some name fits both patterns.
func NamesOverlap(a, b string) bool {
	startAndEnd := func(a, b string) bool { return strings.HasSuffix(a, ".*") && strings.HasPrefix(b, "*") }
	return CoversName(a, b) || CoversName(b, a) || startAndEnd(a, b) || startAndEnd(b, a)
}
