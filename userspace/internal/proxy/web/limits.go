package web

import (
	"net/http"
	"strconv"
	"time"
)

func (x *exchange) chargeLimits() bool {
	if x.route.limits.Empty() || !x.client.address.IsValid() || x.client.exempt(x.router.shared.Sources) {
		return true
	}
	wait := x.route.limits.ChargeAnyone(x.client.address)
	if wait > 0 {
		x.refuseFor(wait)
	}
	return wait == 0
}

func (x *exchange) refuseFor(wait time.Duration) {
	x.counters.Limited.Add(1)
	seconds := (wait + time.Second - 1) / time.Second
	x.scratch = strconv.AppendInt(x.scratch[:0], int64(seconds), 10)
	x.head.Header.AddBytes("Retry-After", x.scratch)
	x.fail(http.StatusTooManyRequests, "")
}
