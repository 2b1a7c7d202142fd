package rdma

import (
	"sync"
	"time"
)

// A deadline wakes the waiters of a condition when it passes. The condition's lock guards it.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) set(at time.Time, waiters *sync.Cond) {
	if at.IsZero() {
		d.clear()
		return
	}
	// Kept on the monotonic clock, as the timer is, so that the two agree when it fires.
	now := time.Now()
	left := max(at.Sub(now), 0)
	d.at = now.Add(left)
	if d.timer != nil {
		d.timer.Reset(left)
		return
	}
	d.timer = time.AfterFunc(left, func() {
		waiters.L.Lock()
		defer waiters.L.Unlock()
		waiters.Broadcast()
	})
}

func (d *deadline) clear() {
	d.at = time.Time{}
	if d.timer != nil {
		d.timer.Stop()
	}
}

func (d *deadline) passed() bool { return !d.at.IsZero() && time.Until(d.at) <= 0 }
