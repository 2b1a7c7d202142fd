package http2

import (
	"sync"
	"time"
)

// A gate is where one goroutine waits for a change that the connection's lock guards.
type gate struct {
	cond     sync.Cond
	shut     bool // a goroutine waits, and has not been woken
	place    int  // among the connection's waits
	deadline time.Time
}

func (g *gate) open() {
	if g.shut {
		g.shut = false
		g.cond.Signal()
	}
}

// waits are the gates of one connection at which goroutines wait. They share a timer that is only ever
// brought forward, so a busy connection sets it once for each timeout, not for each request.
type waits struct {
	gates   []*gate
	timer   *time.Timer
	due     time.Time // when the timer fires; zero if it does not
	checked time.Time // deadlines up to here have passed
}

// wait lets go of the lock meanwhile, and may return for no reason. It returns false at once if the
// deadline is known to have passed. Zero means none.
func (c *conn) wait(g *gate, deadline time.Time) bool {
	w := &c.waits
	if !deadline.IsZero() && !deadline.After(w.checked) {
		return false
	}
	c.checkWaitsBy(deadline)
	g.cond.L, g.shut, g.place, g.deadline = &c.mu, true, len(w.gates), deadline
	w.gates = append(w.gates, g)
	g.cond.Wait()
	last := len(w.gates) - 1
	w.gates[last].place, w.gates[g.place] = g.place, w.gates[last]
	w.gates[last], w.gates = nil, w.gates[:last]
	return true
}

func (c *conn) checkWaitsBy(deadline time.Time) {
	w := &c.waits
	if deadline.IsZero() || !w.due.IsZero() && !deadline.Before(w.due) {
		return
	}
	if w.due = deadline; w.timer == nil {
		w.timer = time.AfterFunc(time.Until(deadline), c.checkWaits)
	} else {
		w.timer.Reset(time.Until(deadline))
	}
}

// checkWaits takes the lock.
func (c *conn) checkWaits() {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &c.waits
	w.checked, w.due = time.Now(), time.Time{}
	for _, g := range w.gates {
		if g.deadline.After(w.checked) {
			c.checkWaitsBy(g.deadline)
		} else if !g.deadline.IsZero() {
			g.open()
		}
	}
}

// stop is for a connection that has ended, and so has opened every gate for good.
func (w *waits) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.due = time.Time{}
}
