package rdma

import (
	"context"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/rdma/internal/rsocket"
)

// A link is a connected queue pair with its memory.
type link interface {
	// post starts a batch of writes; wait tells of a failure. Calls never overlap with each other or
	// with close.
	post(batch []rsocket.Write)
	// wait returns what has completed, in order and valid until the next call, with fresh receives
	// already posted. When the link breaks, it returns all that completed before, with or ahead of
	// the error.
	wait(ctx context.Context) ([]completion, error)
	// close disconnects and frees everything, the session's memory included.
	close() error
}

// A completion is a message from the peer, or the acknowledgement of the oldest batch.
type completion struct {
	acknowledgement   bool
	immediate, length uint32
}

const (
	keepAlivePeriod = 15 * time.Second
	lingerPeriods   = 4
)

// A watchdog probes a peer that is silent, and gives up on one that keeps a closed connection waiting.
type watchdog struct {
	timer        *time.Timer
	period       time.Duration
	heard        bool   // something completed in this period
	acknowledged uint64 // as the last period ended
	stalled      int    // periods since Close in which that did not grow
}

// newConn takes over an established link. The context is the parent of the one that wait gets.
func newConn(ctx context.Context, l link, session *rsocket.Session, local, remote netip.AddrPort) *Conn {
	ctx, stop := context.WithCancel(ctx)
	c := &Conn{local: local, remote: remote, stop: stop, released: make(chan struct{}), session: session, link: l}
	c.readable.L, c.writable.L = &c.mu, &c.mu
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchdog = watchdog{timer: time.AfterFunc(keepAlivePeriod, c.watch), period: keepAlivePeriod}
	c.send()
	go c.run(ctx, l)
	return c
}

// run owns the link. It frees it as soon as it is down, without waiting for Close, so that a dead
// connection pins no memory and holds no device.
func (c *Conn) run(ctx context.Context, l link) {
	for up := true; up; {
		completions, err := l.wait(ctx)
		c.mu.Lock()
		c.complete(completions)
		if err != nil {
			c.fail(reset(err))
		}
		if up = c.down == nil; !up {
			c.session.Detach()
		}
		c.unlockAndTell()
	}
	_ = l.close() // Close has returned, or will not wait: there is nobody to tell
	close(c.released)
}

func (c *Conn) complete(completions []completion) {
	if c.down != nil {
		return
	}
	c.watchdog.heard = true
	for _, done := range completions {
		if done.acknowledgement {
			c.session.Acknowledge()
			c.writable.Broadcast()
		} else if err := c.session.Receive(done.immediate, done.length); err != nil {
			c.fail(reset(err))
			return
		}
	}
	if c.closed {
		c.session.Discard() // or two ends that both closed would wait for each other's room
	}
	if c.session.Finished() {
		c.fail(syscall.EPIPE)
	}
	c.send()
	if c.hasInput() {
		c.readable.Broadcast()
	}
}

// send posts whatever the session has ready.
func (c *Conn) send() {
	if c.down != nil {
		return
	}
	if batch := c.session.Batch(); len(batch) > 0 {
		c.link.post(batch)
	}
}

// fail ends the use of the link. The first reason stands.
func (c *Conn) fail(reason error) {
	if c.down != nil {
		return
	}
	c.down = reason
	c.stop()
	c.watchdog.timer.Stop()
	c.readable.Broadcast()
	c.writable.Broadcast()
}

func reset(cause error) error { return fmt.Errorf("%w: %w", syscall.ECONNRESET, cause) }

// watch ends one period of the watchdog.
func (c *Conn) watch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down != nil {
		return
	}
	w := &c.watchdog
	w.timer.Reset(w.period)
	if acknowledged := c.session.Acknowledged(); !c.closed || acknowledged != w.acknowledged {
		w.acknowledged, w.stalled = acknowledged, 0
	} else if w.stalled++; w.stalled > lingerPeriods {
		c.fail(syscall.ETIMEDOUT)
	}
	if !w.heard {
		c.session.Probe()
		c.send()
	}
	w.heard = false
}
