package limit

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	refusalSlots = 256
	// refusalHold is how long a slot is left alone, so that workers under a flood share it by reading.
	refusalHold = 100 * time.Millisecond
)

var refusalSeed = maphash.MakeSeed()

// Refusals remembers some of the sources that limits refused lately; those that meet in one slot take
// turns. The zero value is empty, and any goroutine may use it. Times are as for Take.
type Refusals struct{ slots [refusalSlots]refusalSlot }

type refusalSlot struct {
	heldUntil atomic.Int64
	mu        sync.Mutex
	at        time.Duration
	refusal   report.OverLimit
}

// Note records a refusal, or one that observing spared. It allocates nothing.
func (r *Refusals) Note(client netip.Addr, limit, reason string, observed bool, now time.Duration) {
	id := key{limit: maphash.String(refusalSeed, limit), source: sourceOf(client)}
	slot := &r.slots[maphash.Comparable(refusalSeed, id)%refusalSlots]
	if held := slot.heldUntil.Load(); int64(now) < held || !slot.heldUntil.CompareAndSwap(held, int64(now+refusalHold)) {
		return
	}
	slot.mu.Lock()
	defer slot.mu.Unlock()
	slot.at, slot.refusal = now, report.OverLimit{Source: banset.Source(client), Limit: limit, Reason: reason, Observed: observed}
}

// Recent returns the refusals of the last report.OverLimitWindow.
func (r *Refusals) Recent(now time.Duration) (recent []report.OverLimit) {
	for i := range r.slots {
		slot := &r.slots[i]
		slot.mu.Lock()
		if slot.refusal.Source.IsValid() && now-slot.at < report.OverLimitWindow {
			recent = append(recent, slot.refusal)
		}
		slot.mu.Unlock()
	}
	return recent
}
