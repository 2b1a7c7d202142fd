package engine

import (
	"context"
	"slices"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

// Connections that were accepted while one worker sufficed would otherwise keep all their later load on
// it. So while the workers follow the load, a busy one passes clients on to one that has fewer.

// A share is what a worker knows of its part of the load. Its mutex guards it.
type share struct {
	interval uint32 // a serial number
	clients  int    // those that had an event in this interval
	awake    bool   // some connection had one
	surplus  int    // how many of the next clients with an event go to heir
	heir     *worker
}

func (s *share) hear(c *Conn) {
	s.awake = true
	if c.accepted && c.counted != s.interval {
		c.counted = s.interval
		s.clients++
	}
}

// spread ends an interval, and counts the workers that had traffic in it. Under load, it pairs those that
// heard from the most clients with the engaged ones that heard from the fewest.
func spread(workers []*worker, engaged int, loaded bool) (awake int) {
	type reading struct {
		worker  *worker
		clients int
	}
	readings := make([]reading, len(workers))
	for i, w := range workers {
		w.mutex.Lock()
		readings[i] = reading{w, w.share.clients}
		if w.share.awake {
			awake++
		}
		w.share = share{interval: w.share.interval + 1}
		w.mutex.Unlock()
	}
	heirs := slices.Clone(readings[:engaged])
	slices.SortFunc(heirs, func(a, b reading) int { return a.clients - b.clients })
	slices.SortFunc(readings, func(a, b reading) int { return b.clients - a.clients })
	for i, heir := range heirs {
		// A smaller difference is chance, or would only change sides.
		if from := readings[i]; loaded && from.clients > heir.clients+heir.clients/2+1 {
			from.worker.mutex.Lock()
			from.worker.share.surplus, from.worker.share.heir = (from.clients-heir.clients)/2, heir.worker
			from.worker.mutex.Unlock()
		}
	}
	return awake
}

// passOn moves a connection that has an event to the heir, whose epoll reports that event again. Only
// the loop calls it, between batches.
func (w *worker) passOn(c *Conn) (moved bool) {
	heir := w.share.heir
	if !c.isMovable() || !heir.mutex.TryLock() { // Waiting could deadlock, and another client will do.
		return false
	}
	defer heir.mutex.Unlock()
	if heir.retiring {
		return false
	}
	name := c.token
	if heir.watch(c) != nil {
		c.token = name
		return false
	}
	w.poller.unwatch(c.socket)
	w.connections.remove(name)
	if at, set := w.alarms.of(c); set {
		w.alarms.remove(c)
		heir.alarms.set(c, at)
	}
	w.changeLoad(-1)
	heir.changeLoad(+1)
	w.descriptors.Add(-1)
	c.counted = heir.share.interval - 1
	c.settle(heir)
	w.share.surplus--
	return true
}

func (c *Conn) isMovable() bool {
	return c.accepted && !c.pinned && !c.scheduled && !c.waiting && !c.writeClosed && c.inflow == nil && c.outflow == nil
}

// settle needs the mutex of the worker, and of the last one if there was one.
func (c *Conn) settle(w *worker) {
	c.worker, w.arrivedBy = w, 0
	c.owner.Store(w)
}

// lock takes the mutex of whichever worker has the connection.
func (c *Conn) lock() {
	for {
		w := c.owner.Load()
		w.mutex.Lock()
		if c.owner.Load() == w {
			return
		}
		w.mutex.Unlock()
	}
}

func (c *Conn) unlock() { c.worker.mutex.Unlock() }

// A connLock is how a goroutine that waits on a connection follows it.
type connLock Conn

func (l *connLock) Lock()   { (*Conn)(l).lock() }
func (l *connLock) Unlock() { (*Conn)(l).unlock() }

// A connContext is the context of whichever worker has the connection.
type connContext Conn

func (c *connContext) current() context.Context    { return c.owner.Load().ctx }
func (c *connContext) Deadline() (time.Time, bool) { return c.current().Deadline() }
func (c *connContext) Done() <-chan struct{}       { return c.current().Done() }
func (c *connContext) Err() error                  { return c.current().Err() }

func (c *connContext) Value(key any) any {
	if _, wanted := key.(stream.RunnerKey); wanted {
		return (*runner)(c)
	}
	return c.current().Value(key)
}
