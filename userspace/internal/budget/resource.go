package budget

import (
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"
)

// What happens as a resource fills, in percent of its capacity.
const (
	narrowing = 50 // windows shrink; memory only
	refusing  = 85 // the heaviest clients get no more
	relieved  = 90 // shedding goes on down to here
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

// relieve sheds entries if that is due, and marks them as leaving. It returns the clients to refuse,
// and how much it has freed.
func (r *resource) relieve(census []Entry, used int) (heavy map[netip.Prefix]bool, freed int) {
	if used <= r.mark(refusing) {
		return nil, 0
	}
	staying := make([]*Entry, 0, len(census))
	for i := range census {
		if !census[i].Leaving {
			staying = append(staying, &census[i])
		}
	}
	spare := r.sum(staying) - r.mark(clientsShare)
	chosen := r.choose(staying, min(used-r.mark(refusing), spare), r.mark(upstreamShare))
	if used <= r.mark(shedding) {
		return chosen.heavy, 0
	}
	for _, e := range chosen.entries {
		if used-freed <= r.mark(relieved) {
			break
		}
		r.note(e, used)
		e.Shed()
		e.Leaving, freed = true, freed+r.of(e)
	}
	return chosen.heavy, freed
}

func (r *resource) note(e *Entry, used int) {
	r.shed.Add(1)
	if time.Since(r.logged) >= logInterval {
		r.logged = time.Now()
		r.logger.Warn("the heaviest clients give way", "resource", r.name, "used", used, "limit", r.capacity.Load(), "client", e.Client)
	}
}
