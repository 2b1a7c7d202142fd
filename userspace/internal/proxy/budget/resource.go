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
}

func (r *resource) mark(percent float64) int { return int(float64(r.capacity.Load()) * percent / 100) }

// victims returns the entries that must give way, marked as leaving. The rest hold about spared at least.
func (r *resource) victims(census []Entry, used, spared int) []*Entry {
	if used <= r.mark(shedding) {
		return nil
	}
	all := staying(census)
	chosen := r.choose(all, min(used-r.mark(crowded), r.sum(all)-spared), r.mark(upstreamShare))
	r.shed.Add(uint64(len(chosen)))
	if len(chosen) > 0 && time.Since(r.logged) >= logInterval {
		r.logged = time.Now()
		r.logger.Warn("the heaviest clients give way", "resource", r.name, "used", used, "limit", r.capacity.Load(), "client", chosen[0].Client)
	}
	return chosen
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
