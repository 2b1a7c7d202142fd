package web

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

func (x *exchange) chargeLimits(r *route) bool {
	if r.limits.Empty() || !x.client.address.IsValid() || x.client.exempt(x.router.shared.Sources) {
		return true
	}
	for name, limit := range r.limits.Each() {
		charge := func() bool {
			wait := x.charge(name, limit)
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

func (x *exchange) charge(name string, limit routing.Limits) (wait time.Duration) {
	if t := x.router.trace; t != nil {
		return t.wait(name)
	}
	return limit.ChargeAnyone(x.client.address, &x.places)
}

// takePlaces returns a function that releases the request's places in its stead, once.
func (x *exchange) takePlaces() (release func()) {
	if len(x.places) == 0 {
		return func() {}
	}
	places := x.places
	x.places = nil
	return sync.OnceFunc(places.Release)
}

func (x *exchange) refuseFor(wait time.Duration) {
	x.counters.Limited.Add(1)
	seconds := (wait + time.Second - 1) / time.Second
	x.scratch = strconv.AppendInt(x.scratch[:0], int64(seconds), 10)
	x.head.Header.AddBytes("Retry-After", x.scratch)
	x.fail(http.StatusTooManyRequests, "")
}
