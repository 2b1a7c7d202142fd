package http2

import (
	"time"

	"golang.org/x/net/http2"
)

const (
	// firstRequestTime is how long a drain spares a new connection. Some clients fail a request rather
	// than dial again if they meet a GOAWAY before their first stream.
	firstRequestTime = time.Second
	// warningTime is how long a client has to answer the ping that follows the first GOAWAY.
	warningTime = 5 * time.Second
)

var warningPing = [8]byte{'d', 'r', 'a', 'i', 'n', 'i', 'n', 'g'}

// A stage is how far a server has come in leaving a connection (RFC 9113, section 6.8).
type stage uint8

const (
	staying stage = iota
	warned        // a GOAWAY has asked for no more streams, but those on their way are still served
	leaving       // a second has named the last stream
)

// A departure is the state of ending a connection that idles or drains.
type departure struct {
	stage     stage
	idleSince time.Time
	warnedAt  time.Time
	alarm     *time.Timer // for the next review; requests leave it alone
}

func (c *serverConn) lockAndReview() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.review()
}

// review takes the steps that are due, and sets the alarm for the next.
func (c *serverConn) review() {
	if c.alarm != nil {
		c.alarm.Stop()
	}
	if c.err != nil {
		return
	}
	hurried := c.handlers == 0 && c.server.state.ClosingIdle.Load()
	if c.stage == staying && !hurried {
		if wait, limited := c.timeToStay(); !limited || c.reviewIn(wait) {
			return
		}
		c.stage, c.warnedAt = warned, time.Now()
		_ = c.framer.WriteGoAway(maxStreamID, http2.ErrCodeNo, nil)
		_ = c.framer.WritePing(false, warningPing)
	}
	if c.stage == warned && !hurried && c.reviewIn(warningTime-time.Since(c.warnedAt)) {
		return
	}
	c.leave()
}

func (c *serverConn) timeToStay() (wait time.Duration, limited bool) {
	idle, draining := c.timeouts().Idle, c.server.state.Draining.Load()
	switch {
	case draining && c.lastStream == 0:
		return firstRequestTime - time.Since(c.idleSince), true
	case draining:
		return 0, true
	case c.handlers > 0:
		return idle, idle != 0
	}
	return idle - time.Since(c.idleSince), idle != 0
}

// reviewIn sets the alarm, or returns false if the time has come already.
func (c *serverConn) reviewIn(wait time.Duration) bool {
	if wait > 0 {
		c.alarm = time.AfterFunc(wait, c.lockAndReview)
	}
	return wait > 0
}

// onPingAck knows that every stream that was opened before the warning has arrived.
func (c *serverConn) onPingAck(data [8]byte) {
	if c.stage == warned && data == warningPing {
		c.leave()
	}
}

func (c *serverConn) leave() {
	if c.stage != leaving {
		c.stage, c.lastServed = leaving, c.lastStream
		_ = c.framer.WriteGoAway(c.lastServed, http2.ErrCodeNo, nil)
	}
	if c.handlers == 0 {
		c.end(errFinished)
	}
}
