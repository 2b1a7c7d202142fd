package engine

import (
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/clock"
)

// reviewInterval is how often an ending connection's progress is measured. No event tells of it.
const reviewInterval = 250 * time.Millisecond

// ending is a connection's way out: send what was accepted, then the end of input, then, once the peer
// has it all, close. Closing sooner would answer the peer's next bytes with a reset, which discards ours.
type ending struct {
	review        instant // when to measure progress next; zero if that is not planned
	lastProgress  instant
	backlog       int32 // bytes that the peer lacked at the last review
	writeClosed   bool
	endSent       bool
	closed        bool // implies writeClosed; input is discarded
	aborted       bool // implies closed
	skipsTimeWait bool // closing the socket is what sends the end
	released      bool // the socket is gone
}

// CloseWrite sends what was written, then the end of input, as Close does. Reading goes on.
func (c *Conn) CloseWrite() error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closeWrite()
	return c.err
}

// Close wakes every waiter with net.ErrClosed and returns at once. The worker still sends what was
// written, and gives up with a reset after 30 s without progress.
func (c *Conn) Close() error { return c.endOnce((*Conn).close) }

// Abort discards unsent bytes, resets the connection and closes it. After Close it does nothing. A Unix
// socket has no reset, so its peer may see a plain end of input.
func (c *Conn) Abort() error { return c.endOnce((*Conn).abort) }

// endOnce takes the mutex.
func (c *Conn) endOnce(end func(*Conn)) error {
	c.lock()
	defer c.unlock()
	if c.closed {
		return net.ErrClosed
	}
	end(c)
	return nil
}

func (c *Conn) closeWrite() {
	c.writeClosed = true
	c.writer.open()
	c.worker.schedule(c)
}

func (c *Conn) close() {
	if c.closed {
		return
	}
	c.closed, c.onPeerGone = true, nil
	c.alarm.Store(int64(afterClose))
	c.dropInput()
	c.reader.open()
	c.closeWrite()
	if c.accepted {
		c.worker.changeLoad(-1)
		c.worker.engine.serving.Done()
	}
}

func (c *Conn) cut() {
	c.close()
	c.aborted = true
	c.worker.schedule(c)
}

// abort is a cut that the loop tells of, as it does of any other break.
func (c *Conn) abort() {
	notify := c.onPeerGone
	c.cut()
	c.onPeerGone = notify
}

// advanceEnd takes the next step out. Only the loop calls it, as it does the functions below.
func (c *Conn) advanceEnd() {
	if !c.aborted && c.err == nil {
		c.endGracefully()
	}
	if !c.released && (c.aborted || c.closed && c.err != nil) {
		if c.err == nil {
			c.report(true)
		}
		resetOnClose(c.socket)
		c.release()
	}
}

func (c *Conn) endGracefully() {
	switch {
	case c.hasOutput():
		if c.kernelFull {
			c.reviewProgress()
		}
	case c.closed && c.delivered():
		if c.skipsTimeWait && !c.inputEnded {
			resetAfterEnd(c.socket)
		}
		c.release()
	case !c.shutsDown():
		c.reviewProgress()
	default:
		c.sendEnd()
		if c.closed {
			c.reviewProgress()
		}
	}
}

func (c *Conn) sendEnd() {
	if !c.endSent {
		c.endSent = true
		sendEnd(c.socket)
	}
}

// delivered reports whether closing the socket can no longer cost the peer any of our bytes.
func (c *Conn) delivered() bool {
	switch {
	case !c.everSent, c.inputEnded, c.names != nil: // A Unix socket sends straight into its peer's queue.
		return true
	case !c.endSent && (c.arrived || c.unfinished): // Unread input would turn the end into a reset.
		return false
	}
	return unacknowledged(c.socket) == 0
}

// reviewProgress fails the connection if the peer has taken nothing for too long.
func (c *Conn) reviewProgress() {
	if c.review != 0 {
		return
	}
	backlog := unacknowledged(c.socket) - c.sent
	if c.sending != nil {
		backlog += int32(len(c.sending.B))
	}
	moment := clock.Now()
	if backlog != c.backlog || c.lastProgress == 0 {
		c.backlog, c.lastProgress = backlog, moment
	}
	if moment-c.lastProgress >= instant(c.worker.engine.stallLimit) {
		c.fail("write", unix.ETIMEDOUT)
		return
	}
	c.planReview()
}

func (c *Conn) planReview() {
	c.review = clock.Now() + instant(reviewInterval)
	c.checkTime()
}

func (c *Conn) release() {
	c.released = true
	c.dropOutput()
	c.worker.alarms.remove(c)
	c.worker.connections.remove(c.token)
	c.worker.finished = append(c.worker.finished, c.socket)
}
