package routing

import (
	"iter"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// maxBuckets bounds the buckets of all limits together.
const maxBuckets = 1 << 17

// placeWait is what a client with no free place is told to wait, since nobody knows.
const placeWait = time.Second

// Limits are the limits of one route, on a listener of any protocol. Routes that name the same
// limit share its buckets and places. The zero value refuses nobody.
type Limits struct {
	shared *Shared
	list   []*routeLimit
}

type routeLimit struct {
	rule       limit.Rule
	rate       *limit.Limit // nil without one
	concurrent int          // 0: any number
}

// Limits resolves a route's limits.
func (s *Shared) Limits(sources []config.Limit) Limits {
	limits := Limits{shared: s}
	for _, source := range sources {
		rate := source.Requests
		rule := limit.Rule{Name: source.Name, Requests: int64(rate.Count), Period: rate.Period, Burst: int64(rate.Burst)}
		rule.Bans, rule.BanAfter = source.Ban > 0, source.BanAfter
		added := &routeLimit{rule: rule, concurrent: source.Concurrent}
		if rate.Count > 0 {
			added.rate = s.buckets().Limit(rule)
		}
		limits.list = append(limits.list, added)
	}
	return limits
}

// Empty reports whether there is nothing to charge.
func (l Limits) Empty() bool { return len(l.list) == 0 }

// With returns these limits and one of the others.
func (l Limits) With(others Limits, index int) Limits {
	l.list = append(slices.Clip(l.list), others.list[index])
	return l
}

// Each yields the limits one at a time, with their names.
func (l Limits) Each() iter.Seq2[string, Limits] {
	return func(yield func(string, Limits) bool) {
		for i, each := range l.list {
			if !yield(each.rule.Name, Limits{l.shared, l.list[i : i+1]}) {
				return
			}
		}
	}
}

// Charge charges the limits, parent first, up to the first that refuses, and asks for a ban when one
// is due. It returns how long the client must wait, or zero if it may go on. Either way the caller
// must release the places that it adds to held, which may be nil if no limit has "concurrent".
func (l Limits) Charge(client netip.Addr, held *limit.Held) (wait time.Duration) {
	if l.Empty() || !client.IsValid() || l.shared.Sources.Exempt(client) {
		return 0
	}
	return l.ChargeAnyone(client, held)
}

// ChargeAnyone is Charge for a caller that has decided who is exempt.
func (l Limits) ChargeAnyone(client netip.Addr, held *limit.Held) (wait time.Duration) {
	now := time.Since(l.shared.started)
	for _, each := range l.list {
		verdict := l.shared.take(each, client, now, held)
		if verdict.Offence {
			l.shared.Offend(Offence{Client: client, Limit: each.rule.Name})
		}
		if verdict.Wait > 0 {
			l.shared.refusals.Note(client, each.rule.Name, report.ReasonRequests, false, now)
			return verdict.Wait
		}
	}
	return 0
}

// take asks for the place first, so that a request which gets none costs nothing of the rate.
func (s *Shared) take(l *routeLimit, client netip.Addr, now time.Duration, held *limit.Held) limit.Verdict {
	if l.concurrent > 0 && !s.places.Take(l.rule.Name, client, l.concurrent, held) {
		return limit.Verdict{Wait: placeWait, Offence: l.rule.Bans && s.buckets().Refuse(l.rule, client, now)}
	}
	if l.rate == nil {
		return limit.Verdict{}
	}
	return l.rate.Take(client, now)
}

// A Prospect is what a client would meet at one limit.
type Prospect struct {
	Remaining int64         // requests that would be admitted at once
	Wait      time.Duration // zero unless none would
	// UnderWay and Concurrent are the places that the client holds and may hold, if the limit counts them.
	UnderWay, Concurrent int
}

// Peek looks at one of the limits that Each yields, and changes nothing.
func (l Limits) Peek(client netip.Addr) Prospect {
	only := l.list[0]
	p := Prospect{Remaining: math.MaxInt64, Concurrent: only.concurrent}
	if only.rate != nil {
		p.Remaining, p.Wait = only.rate.Peek(client, time.Since(l.shared.started))
	}
	if p.Concurrent > 0 {
		p.UnderWay = l.shared.places.Taken(only.rule.Name, client)
		p.Remaining = min(p.Remaining, int64(max(p.Concurrent-p.UnderWay, 0)))
		if p.UnderWay >= p.Concurrent {
			p.Wait = placeWait
		}
	}
	return p
}

// OverLimit returns the clients that routes' limits have just refused.
func (s *Shared) OverLimit() []report.OverLimit { return s.refusals.Recent(time.Since(s.started)) }
