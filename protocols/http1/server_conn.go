package http1

import (
	"bytes"
	"crypto/tls"
	"math"
	"net"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// lingerTime is how long input is discarded so that a reset does not destroy the last reply.
	lingerTime = 2 * time.Second
	// abortFlushTime is how long an abort waits for what was written earlier to reach the kernel.
	abortFlushTime = time.Second
	// halfCloseGrace is how long a reply may be silent once the client has stopped sending. It is
	// measured in steps, so that writing need not read the clock.
	halfCloseGrace = 2 * time.Second
	graceStep      = halfCloseGrace / 10
)

// A serverConn is all that a connection keeps between requests.
type serverConn struct {
	server *Server
	in     input
	peer   message.Peer
	ended  func(error) // nil once the connection is detached
	resume func()      // nil unless the connection may idle without a goroutine
	parked bool        // and its next wait is a real one, so that an early wake cannot spin
	// firstDeadline is the header deadline of the first request, and nil after it.
	firstDeadline *time.Time

	mu                sync.Mutex
	current           *exchange   // nil while idle
	grace             *time.Timer // runs while current has a half-closed client
	halfClosed, reset bool
}

// newServerConn is kept out of line so that its large frame is not under the connection's waits.
//
//go:noinline
func newServerConn(server *Server, conn net.Conn, ended func(error)) *serverConn {
	c := &serverConn{server: server, ended: ended, in: input{conn: stream.From(conn)}}
	c.firstDeadline = new(clock.After(server.state.Timeouts().Header))
	c.peer.Remote, c.peer.Local = stream.Addresses(conn)
	c.peer.Context = c.in.conn.Context()
	if secure, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		c.peer.TLS = new(secure.ConnectionState())
	}
	c.in.conn.OnPeerGone(c.peerGone)
	server.state.Add(c)
	return c
}

// serve answers requests until the connection ends or is parked. Another goroutine may own it by then.
func (c *serverConn) serve() {
	parked, err := false, sending.ErrAborted // that stays only through a panic
	defer func() {
		if !parked {
			c.close(err)
		}
	}()
	parked, err = c.serveRequests()
}

func (c *serverConn) serveRequests() (parked bool, err error) {
	for {
		if len(c.in.unread) == 0 {
			// This is where an idle connection waits. However that ends, nothing is lost.
			if !c.parked && !c.beginIdling() {
				return false, nil
			}
			if c.park() {
				return true, nil
			}
			if c.in.fill(requestReadSize) != nil {
				return false, nil
			}
		}
		if c.firstDeadline != nil && c.server.PriorKnowledge != nil && c.opensHTTP2() {
			return false, c.handOver()
		}
		x := c.begin()
		again, err := x.run()
		c.end(x)
		if !again {
			return false, err
		}
	}
}

// beginIdling reports whether another request is to be awaited.
func (c *serverConn) beginIdling() bool {
	conn := c.in.conn
	if c.firstDeadline != nil {
		_ = conn.SetReadDeadline(*c.firstDeadline) // the read reports a dead connection
	} else {
		_ = conn.SetReadDeadline(clock.After(c.server.state.Timeouts().Idle))
	}
	return !c.server.state.ClosingIdle.Load() || conn.Readable()
}

func (c *serverConn) park() bool {
	if c.resume != nil && !c.parked {
		c.in.release()
		c.parked = true
		if stream.Park(c.in.conn, c.resume) {
			return true
		}
	}
	c.parked = false
	return false
}

// opensHTTP2 looks for the method that is reserved for HTTP/2's preface, under the header deadline.
func (c *serverConn) opensHTTP2() bool {
	const method = "PRI "
	for len(c.in.unread) < len(method) && string(c.in.unread) == method[:len(c.in.unread)] {
		if c.in.fill(requestReadSize) != nil {
			return false
		}
	}
	return bytes.HasPrefix(c.in.unread, []byte(method))
}

func (c *serverConn) handOver() error {
	c.server.state.Remove(c) // or CloseIdle would take it for idle
	conn, err := c.in.takeover()
	if err != nil {
		return err
	}
	return c.server.PriorKnowledge(conn)
}

func (c *serverConn) wakeIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		_ = c.in.conn.SetReadDeadline(longAgo) // a dead connection has no waiting reader
	}
}

func (c *serverConn) begin() *exchange {
	x := newExchange(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = x
	c.followClient()
	return x
}

func (c *serverConn) end(x *exchange) {
	c.detach()
	x.release()
	c.firstDeadline = nil
}

// detach returns the current exchange, which no other goroutine will touch again.
func (c *serverConn) detach() *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.current
	c.current = nil
	if c.grace != nil {
		c.grace.Stop()
		c.grace = nil
	}
	return x
}

func (c *serverConn) close(cause error) {
	if c.ended != nil {
		defer c.ended(cause)
	}
	defer c.server.state.Remove(c)
	defer c.peer.End()
	// An exchange is left only by a panic. Its memory may still be in use, so it is not recycled.
	if x := c.detach(); x != nil {
		x.request.Cancel(sending.ErrAborted)
		c.flushBeforeReset()
		_ = c.in.conn.Abort()
		return
	}
	c.in.release()
	if c.ended != nil {
		c.in.conn.Close()
	}
}

// flushBeforeReset lets out what was written, which includes the replies to earlier pipelined requests.
func (c *serverConn) flushBeforeReset() {
	_ = c.in.conn.SetWriteDeadline(clock.After(abortFlushTime))
	_ = c.in.conn.Flush() // the reset follows either way
}

// linger ends the sending side, and discards input until the client closes or the time is up.
func (c *serverConn) linger() {
	if c.in.conn.CloseWrite() == nil {
		_ = c.in.conn.SetReadDeadline(clock.After(lingerTime))
		_ = c.in.discard(math.MaxInt64) // it always ends with an error
	}
}

func (c *serverConn) peerGone(reset bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halfClosed, c.reset = true, c.reset || reset
	c.followClient()
}

// followClient applies what is known of the client to the current exchange. The caller holds mu.
func (c *serverConn) followClient() {
	switch {
	case c.current == nil:
	case c.reset:
		c.current.request.Cancel(message.ErrClientGone)
	case c.halfClosed && c.grace == nil:
		c.current.request.NoteHalfClose()
		c.startGrace()
	}
}

// startGrace gives up the current exchange when its reply falls silent: a client that has closed for
// good looks just like one that has half-closed, until something is sent. The caller holds mu.
func (c *serverConn) startGrace() {
	x := c.current
	seen, silence := x.activity.Load(), time.Duration(0)
	var timer *time.Timer
	timer = time.AfterFunc(graceStep, func() {
		c.mu.Lock()
		if c.grace != timer {
			c.mu.Unlock()
			return
		}
		silence += graceStep
		if now := x.activity.Load(); now != seen || now%2 == 1 {
			seen, silence = now, 0
		}
		if silence < halfCloseGrace {
			timer.Reset(graceStep)
			c.mu.Unlock()
			return
		}
		x.request.Cancel(message.ErrClientGone)
		c.mu.Unlock()
		_ = c.in.conn.Abort()
	})
	c.grace = timer
}
