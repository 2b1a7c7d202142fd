package match

// A host is an entry of the key "host".
type host string

func newHost(pattern string) host { return host(pattern) }

func (h host) Holds(r *Request) bool { return CoversName(string(h), string(r.Host)) }

func (h host) Covers(other Matcher) bool {
	name, ok := other.(host)
	return ok && coversPattern(string(h), string(name))
}

func (h host) Excludes(other Matcher) bool {
	name, ok := other.(host)
	return ok && !NamesOverlap(string(h), string(name))
}

func (h host) Label() string { return string(h) }

func (host) Traits() Traits { return 0 }
