package web

import (
	"reflect"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// Many servers ignore the case of a path or a method. So a request must also pass the guards of the
// route that it would take if Cutwater did.

func (r *route) isGuarded() bool {
	return r.refuses || r.Internal || r.MaxBody > 0 || r.WebSocket.IsTightened() || len(r.Allow)+len(r.Limits)+len(r.Auth) > 0
}

// guardedAlsoBy returns a route that acts as r does, for those who pass the guards of both. Each pair
// is joined once, so the configuration bounds the memory.
func (r *route) guardedAlsoBy(other *route) *route {
	if !other.isGuarded() {
		return r
	}
	pair := [2]*route{r, other}
	joined, found := r.joined.Load(pair)
	if !found {
		joined, _ = r.joined.LoadOrStore(pair, r.join(other))
	}
	return joined.(*route)
}

// join adds only what r lacks, so that what both inherit is charged and asked once.
func (r *route) join(other *route) *route {
	joined := *r
	joined.conduct = new(*r.conduct)
	joined.Allow = slices.Concat(r.Allow, other.Allow)
	for i, limit := range other.Limits {
		if !slices.Contains(r.Limits, limit) {
			joined.limits = joined.limits.With(other.limits, i)
		}
	}
	for i, auth := range other.Auth {
		if !slices.ContainsFunc(r.Auth, func(own config.Auth) bool { return reflect.DeepEqual(own, auth) }) {
			joined.guards = append(slices.Clip(joined.guards), other.guards[i])
		}
	}
	joined.Internal, joined.remembers = r.Internal || other.Internal, r.remembers || other.remembers
	joined.MaxBody = smallerLimit(r.MaxBody, other.MaxBody)
	joined.WebSocket = config.WebSocket{
		MaxMessage: smallerLimit(r.WebSocket.MaxMessage, other.WebSocket.MaxMessage),
		Messages:   slowerRate(r.WebSocket.Messages, other.WebSocket.Messages),
	}
	if other.refuses && !r.refuses {
		joined.action = other.action
	}
	return &joined
}

// smallerLimit takes 0 for no limit.
func smallerLimit(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// slowerRate takes the zero Rate for no limit.
func slowerRate(a, b config.Rate) config.Rate {
	if a.Count == 0 || b.Count > 0 && b.Period/time.Duration(b.Count) > a.Period/time.Duration(a.Count) {
		return b
	}
	return a
}
