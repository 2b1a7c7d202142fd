package engine

import (
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
)

type instant = clock.Instant

const (
	never instant = math.MaxInt64 - 1
	// afterClose is the alarm of a closed connection. Every deadline is earlier, so setting one takes
	// the slow path, which reports the error.
	afterClose = never + 1
)

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return never
	}
	return min(clock.At(t), never)
}

// A gate is where one direction's goroutines wait. All but its deadline need the worker's mutex.
type gate struct {
	cond     sync.Cond
	deadline atomic.Int64
	occupied bool
	resume   task // waits in place of a goroutine
}

func (g *gate) wait() {
	g.occupied = true
	g.cond.Wait()
}

func (g *gate) open() {
	g.occupied = false
	g.cond.Broadcast()
	if c := g.resume.conn; c != nil {
		c.worker.tasks.Start(g.resume)
		g.resume = task{}
	}
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	deadline := instantOf(t)
	c.writer.deadline.Store(int64(deadline))
	return c.setDeadline(&c.reader, deadline)
}

// SetReadDeadline bounds Read and WaitReadable. Moving it later, or clearing it, costs one store.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.reader, instantOf(t)) }

// SetWriteDeadline bounds Write's wait for room, and Flush. It takes no accepted byte back.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writer, instantOf(t)) }

// setDeadline leaves the alarm alone unless it would ring too late: when it rings early, checkTime sets
// it anew. So a busy connection moves its alarm once for each timeout, not for each request.
func (c *Conn) setDeadline(g *gate, deadline instant) error {
	g.deadline.Store(int64(deadline))
	if int64(deadline) >= c.alarm.Load() {
		return nil
	}
	c.lock()
	defer c.unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.checkTime()
	return nil
}

func (c *Conn) expired(g *gate) bool { return instant(g.deadline.Load()) <= c.checked }

// checkTime acts on what is due, and makes sure that the alarm rings in time for the rest.
func (c *Conn) checkTime() {
	c.checked = clock.Now()
	next := never
	for _, g := range [...]*gate{&c.reader, &c.writer} {
		if deadline := instant(g.deadline.Load()); deadline <= c.checked {
			g.open()
			c.scheduleSplices()
		} else if !c.closed {
			next = min(next, deadline)
		}
	}
	if c.review > c.checked {
		next = min(next, c.review)
	} else if c.review != 0 {
		c.review = 0
		c.worker.schedule(c)
	}
	if next == never || int64(next) >= c.alarm.Load() {
		return
	}
	if !c.closed {
		c.alarm.Store(int64(next))
	}
	c.worker.alarms.set(c, next)
}

// onAlarm clears the alarm before it reads the deadlines, and setDeadline does the reverse, so one of
// them sees the other's change.
func (c *Conn) onAlarm() {
	if !c.closed {
		c.alarm.Store(int64(never))
	}
	c.checkTime()
}
