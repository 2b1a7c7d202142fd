package router

import (
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/limit"
)

func (c *compiler) limits(sources []config.Limit) (limits []*limit.Limit) {
	for _, source := range sources {
		rate := source.Requests
		rule := limit.Rule{Name: source.Name, Requests: int64(rate.Count), Period: rate.Period, Burst: int64(rate.Burst)}
		if source.Ban > 0 {
			rule.BanAfter = source.BanAfter
		}
		limits = append(limits, c.router.buckets().Limit(rule))
	}
	return limits
}

// chargeLimits charges the route's limits, parent first, up to the first that refuses.
func (x *exchange) chargeLimits() bool {
	host := &x.router.host
	if len(x.route.limits) == 0 || !x.client.IsValid() || host.Sources.Exempt(x.client) {
		return true
	}
	now := time.Since(x.router.started)
	for _, l := range x.route.limits {
		verdict := l.Take(x.client, now)
		if verdict.Offence {
			host.Offend(Offence{Client: x.client, Limit: l.Name()})
		}
		if verdict.Wait > 0 {
			x.refuseFor(verdict.Wait)
			return false
		}
	}
	return true
}

func (x *exchange) refuseFor(wait time.Duration) {
	x.counters.limited.Add(1)
	seconds := (wait + time.Second - 1) / time.Second
	x.scratch = strconv.AppendInt(x.scratch[:0], int64(seconds), 10)
	x.head.Header.AddBytes("Retry-After", x.scratch)
	x.fail(http.StatusTooManyRequests, "")
}
