package budget

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// What happens as a resource fills, in percent of its capacity.
const (
	narrowing = 50 // windows shrink; memory only
	crowded   = 85 // idle upstream connections close, and shedding goes on down to here
	shedding  = 95 // the heaviest clients lose what they have

	// upstreamShare is what may wait for one upstream before that gives way ahead of any client.
	upstreamShare = 25
	// clientsShare is left to the clients together, even if the configuration alone fills the budget.
	clientsShare = 6
)

// logInterval is the least time between two lines about one resource.
const logInterval = 10 * time.Second

// A resource is memory or descriptors. Only the keeper's goroutine relieves it.
type resource struct {
	measure
	name     string
	logger   *slog.Logger
	capacity atomic.Int64
	shed     atomic.Uint64
	logged   time.Time
	// From stuckSince to stuckUntil it was short, with only light clients left to shed.
	stuckSince, stuckUntil time.Time
}

func (r *resource) mark(percent float64) int { return int(float64(r.capacity.Load()) * percent / 100) }

// victims returns the entries that must give way, marked as leaving. The rest hold about spared at least.
func (r *resource) victims(census []Entry, used, spared int) []*Entry {
	if used <= r.mark(shedding) {
		return nil
	}
	all := staying(census)
	chosen := r.chooseHeavyFirst(all, min(used-r.mark(crowded), r.sum(all)-spared), time.Now())
	r.shed.Add(uint64(len(chosen)))
	if len(chosen) > 0 && time.Since(r.logged) >= logInterval {
		r.logged = time.Now()
		r.logger.Warn("the heaviest clients give way", "resource", r.name, "used", used, "limit", r.capacity.Load(), "client", chosen[0].Client)
	}
	return chosen
}

// lightGrace is how long light clients are spared. In a burst, much of what is in use has no client
// yet, or is about to be given back.
const lightGrace = 3 * time.Second

// chooseHeavyFirst turns to light clients only if the shortage lasts, or if they fill the memory themselves.
func (r *resource) chooseHeavyFirst(all []*Entry, excess int, now time.Time) []*Entry {
	heavy := r.measure
	heavy.least = max(heavy.least, r.mark(100)/heavy.lightFraction)
	if chosen := heavy.choose(all, excess, r.mark(upstreamShare)); len(chosen) > 0 {
		r.stuckUntil = time.Time{}
		return chosen
	}
	if now.Sub(r.stuckUntil) > lightGrace {
		r.stuckSince = now
	}
	r.stuckUntil = now
	if now.Sub(r.stuckSince) < lightGrace && (!r.varies || r.sum(all) < r.mark(crowded)) {
		return nil
	}
	return r.choose(all, excess, r.mark(upstreamShare))
}

func staying(census []Entry) []*Entry {
	entries := make([]*Entry, 0, len(census))
	for i := range census {
		if !census[i].Leaving {
			entries = append(entries, &census[i])
		}
	}
	return entries
}
