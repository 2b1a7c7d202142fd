package match

// A serverName is an entry of the key "sni".
type serverName string

func newServerName(pattern string) serverName { return serverName(pattern) }

func (s serverName) Holds(r *Request) bool { return CoversName(string(s), r.ServerName()) }

func (s serverName) Covers(other Matcher) bool {
	name, ok := other.(serverName)
	return ok && coversPattern(string(s), string(name))
}

func (s serverName) Excludes(other Matcher) bool {
	name, ok := other.(serverName)
	return ok && !NamesOverlap(string(s), string(name))
}

func (s serverName) Label() string { return string(s) }

func (serverName) Traits() Traits { return 0 }
