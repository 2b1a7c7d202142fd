package match

import "strings"

// CoversName reports whether a name, or every name of a wildcard, fits a pattern whose "*" stands for one label.
func CoversName(pattern, name string) bool {
	if parent, ok := strings.CutPrefix(pattern, "*."); ok {
		label, rest, _ := strings.Cut(name, ".")
		return label != "" && rest == parent
	}
	return pattern != "" && pattern == name
}

func namesDiffer(a, b string) bool { return !CoversName(a, b) && !CoversName(b, a) }

// A host is an entry of the key "host".
type host string

func newHost(pattern string) host { return host(pattern) }

func (h host) Holds(r *Request) bool { return CoversName(string(h), string(r.Host)) }

func (h host) Covers(other Matcher) bool {
	name, ok := other.(host)
	return ok && CoversName(string(h), string(name))
}

func (h host) Excludes(other Matcher) bool {
	name, ok := other.(host)
	return ok && namesDiffer(string(h), string(name))
}

func (h host) Label() string { return string(h) }

func (host) Traits() Traits { return 0 }
