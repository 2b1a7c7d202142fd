package match

import "net/http"

// Tunnel holds for CONNECT requests if it is true, and else for all others. A route's action implies it.
type Tunnel bool

// Holds implements Matcher.
func (t Tunnel) Holds(r *Request) bool { return (r.Method == http.MethodConnect) == bool(t) }

// Covers implements Matcher.
func (t Tunnel) Covers(other Matcher) bool {
	if name, ok := other.(method); ok {
		return t.Holds(&Request{Method: string(name)})
	}
	return other == Matcher(t)
}

// Excludes implements Matcher.
func (t Tunnel) Excludes(other Matcher) bool { return (!t).Covers(other) }

// Label implements Matcher.
func (t Tunnel) Label() string {
	if t {
		return http.MethodConnect
	}
	return ""
}

// Traits implements Matcher.
func (Tunnel) Traits() Traits { return 0 }
