package web

import (
	"net/http"
	"strconv"
	"time"
)

func (x *exchange) chargeLimits(r *route) bool {
	if r.limits.Empty() || !x.client.address.IsValid() || x.client.exempt(x.router.shared.Sources) {
		return true
	}
	for name, limit := range r.limits.Each() {
		charge := func() bool {
			wait := limit.ChargeAnyone(x.client.address)
			if wait > 0 {
				x.refuseFor(wait)
			}
			return wait == 0
		}
		if !x.judgeOnce(judge{limit: name}, charge) {
			return false
		}
	}
	return true
}

func (x *exchange) refuseFor(wait time.Duration) {
	x.counters.Limited.Add(1)
	seconds := (wait + time.Second - 1) / time.Second
	x.scratch = strconv.AppendInt(x.scratch[:0], int64(seconds), 10)
	x.head.Header.AddBytes("Retry-After", x.scratch)
	x.fail(http.StatusTooManyRequests, "")
}
