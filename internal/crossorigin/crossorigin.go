// Package crossorigin decides which sites' pages may use an endpoint, from a request's Origin field.
package crossorigin

import (
	"slices"
	"strings"
)

// A Verdict says on what ground an origin gets in. Where several hold, it is the last of them.
type Verdict int

// The verdicts.
const (
	Refused Verdict = iota
	Own             // it has the request's host
	Any             // "*" is allowed
	Listed          // it is allowed by name
)

// Judge ignores case. Each of allowed is a whole origin, a host with any scheme, or "*".
func Judge(origin string, requestHost []byte, allowed []string) Verdict {
	_, host, _ := strings.Cut(origin, "://")
	isHost := func(name string) bool {
		return host != "" && strings.EqualFold(name, host) && !strings.Contains(name, "://")
	}
	names := func(entry string) bool { return entry != "*" && (strings.EqualFold(entry, origin) || isHost(entry)) }
	switch {
	case slices.ContainsFunc(allowed, names):
		return Listed
	case slices.Contains(allowed, "*"):
		return Any
	case isHost(string(requestHost)):
		return Own
	}
	return Refused
}
