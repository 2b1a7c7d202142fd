package config

import (
	"net/http"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// Conditions returns all that a request must meet to take the route, its groups aside. The proxies
// and `check` both go by it.
func (r *Route) Conditions() match.All {
	compile := match.Set.Compile
	if r.Refuses() {
		compile = match.Set.CompileRefusal
	}
	conditions := compile(r.Match)
	if r.Connect != nil || !r.judgesTunnels() {
		conditions = append(conditions, match.Any{match.Tunnel(r.Connect != nil)})
	}
	return conditions
}

// judgesTunnels reports whether CONNECT requests can match the route. They pass by content, but not by a refusal.
func (r *Route) judgesTunnels() bool {
	if r.Refuses() {
		conditions := r.Match.Compile()
		return !conditions.Has(match.ReadsPath) && !conditions.Excludes(match.All{{match.Tunnel(true)}})
	}
	for i := range r.Routes {
		if r.Routes[i].judgesTunnels() {
			return true
		}
	}
	return r.Connect != nil
}

// Refuses reports whether the route's action is a fixed error.
func (r *Route) Refuses() bool { return r.Respond != nil && r.Respond.Status >= http.StatusBadRequest }

// ServesOnlyFiles reports whether the route answers every request from its folder.
func (r *Route) ServesOnlyFiles() bool {
	return r.Files != nil && r.Files.Otherwise == "" && r.Files.OtherwiseRoute == nil
}

// TakesBody reports whether a nested route gets the request with its method and body. One with a rewrite
// asks for a page, and a fixed reply needs neither.
func (r *Route) TakesBody() bool { return r.Rewrite == nil && r.Respond == nil && r.Redirect == nil }

// TakesWholeSites reports whether the route asks for nothing but hosts.
func (r *Route) TakesWholeSites() bool {
	rest := r.Match
	rest.Hosts = nil
	return rest.Compile().Covers(nil)
}

const defaultWebSocketMessage = 16 << 20

// IsTightened reports whether it bounds more than the defaults do.
func (w WebSocket) IsTightened() bool {
	return w.Messages.Count > 0 || 0 < w.MaxMessage && w.MaxMessage < defaultWebSocketMessage
}

// Allows reports whether the client is in the route's "allow", and in that of each of its groups.
func (s *Settings) Allows(client netip.Addr) bool {
	for _, networks := range s.Allow {
		if !match.IsFrom(networks, client) {
			return false
		}
	}
	return true
}

func (s *Settings) allowOnly(networks []netip.Prefix) {
	s.Allow = extend(s.Allow, [][]netip.Prefix{networks})
}
