package router

import (
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Limits are the rate limits of one route, on a listener of any protocol. Routes that name the same
// limit share its buckets. The zero value refuses nobody.
type Limits struct {
	router *Router
	list   []*limit.Limit
}

// limits resolves a route's limits.
func (r *Router) limits(sources []config.Limit) Limits {
	limits := Limits{router: r}
	for _, source := range sources {
		rate := source.Requests
		rule := limit.Rule{Name: source.Name, Requests: int64(rate.Count), Period: rate.Period, Burst: int64(rate.Burst)}
		rule.Bans, rule.BanAfter = source.Ban > 0, source.BanAfter
		limits.list = append(limits.list, r.buckets().Limit(rule))
	}
	return limits
}

// Charge charges the limits, parent first, up to the first that refuses, and asks for a ban when one
// is due. It returns how long the client must wait, or zero if it may go on.
func (l Limits) Charge(client netip.Addr) (wait time.Duration) {
	if len(l.list) == 0 || !client.IsValid() || l.router.host.Sources.Exempt(client) {
		return 0
	}
	return l.charge(client)
}

func (l Limits) charge(client netip.Addr) (wait time.Duration) {
	now := time.Since(l.router.started)
	for _, each := range l.list {
		verdict := each.Take(client, now)
		if verdict.Offence {
			l.router.host.Offend(Offence{Client: client, Limit: each.Name()})
		}
		if verdict.Wait > 0 {
			l.router.refusals.Note(client, each.Name(), report.ReasonRequests, false, now)
			return verdict.Wait
		}
	}
	return 0
}

// OverLimit returns the clients that routes' limits have just refused.
func (r *Router) OverLimit() []report.OverLimit { return r.refusals.Recent(time.Since(r.started)) }

func (x *exchange) chargeLimits() bool {
	if len(x.route.limits.list) == 0 || !x.client.IsValid() || x.exempt() {
		return true
	}
	wait := x.route.limits.charge(x.client)
	if wait > 0 {
		x.refuseFor(wait)
	}
	return wait == 0
}

func (x *exchange) refuseFor(wait time.Duration) {
	x.counters.limited.Add(1)
	seconds := (wait + time.Second - 1) / time.Second
	x.scratch = strconv.AppendInt(x.scratch[:0], int64(seconds), 10)
	x.head.Header.AddBytes("Retry-After", x.scratch)
	x.fail(http.StatusTooManyRequests, "")
}
