package routing

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// maxBuckets bounds the buckets of all limits together.
const maxBuckets = 1 << 17

// Limits are the rate limits of one route, on a listener of any protocol. Routes that name the same
// limit share its buckets. The zero value refuses nobody.
type Limits struct {
	shared *Shared
	list   []*limit.Limit
}

// Limits resolves a route's limits.
func (s *Shared) Limits(sources []config.Limit) Limits {
	limits := Limits{shared: s}
	for _, source := range sources {
		rate := source.Requests
		rule := limit.Rule{Name: source.Name, Requests: int64(rate.Count), Period: rate.Period, Burst: int64(rate.Burst)}
		rule.Bans, rule.BanAfter = source.Ban > 0, source.BanAfter
		limits.list = append(limits.list, s.buckets().Limit(rule))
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
			if !yield(each.Name(), Limits{l.shared, l.list[i : i+1]}) {
				return
			}
		}
	}
}

// Charge charges the limits, parent first, up to the first that refuses, and asks for a ban when one
// is due. It returns how long the client must wait, or zero if it may go on.
func (l Limits) Charge(client netip.Addr) (wait time.Duration) {
	if l.Empty() || !client.IsValid() || l.shared.Sources.Exempt(client) {
		return 0
	}
	return l.ChargeAnyone(client)
}

// ChargeAnyone is Charge for a caller that has decided who is exempt.
func (l Limits) ChargeAnyone(client netip.Addr) (wait time.Duration) {
	now := time.Since(l.shared.started)
	for _, each := range l.list {
		verdict := each.Take(client, now)
		if verdict.Offence {
			l.shared.Offend(Offence{Client: client, Limit: each.Name()})
		}
		if verdict.Wait > 0 {
			l.shared.refusals.Note(client, each.Name(), report.ReasonRequests, false, now)
			return verdict.Wait
		}
	}
	return 0
}

// Peek is limit.Limit.Peek for one of the limits that Each yields.
func (l Limits) Peek(client netip.Addr) (remaining int64, wait time.Duration) {
	return l.list[0].Peek(client, time.Since(l.shared.started))
}

// OverLimit returns the clients that routes' limits have just refused.
func (s *Shared) OverLimit() []report.OverLimit { return s.refusals.Recent(time.Since(s.started)) }
