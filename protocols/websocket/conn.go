package websocket

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
)

const maxReason = ws.MaxControlFramePayloadSize - 2

var (
	errNoPong       = fmt.Errorf("websocket: the peer did not answer a ping: %w", os.ErrDeadlineExceeded)
	errCloseTimeout = fmt.Errorf("websocket: the peer did not finish closing: %w", os.ErrDeadlineExceeded)
)

// A Conn is one end of a WebSocket. Any number of goroutines may write to it and close it while one
// reads. Its owner must call Close or Abort, unless reading has failed.
type Conn struct {
	conn        stream.Conn
	client      bool
	subprotocol string

	reading sync.Mutex
	in      input
	checker wsframe.Checker
	message *buffer.Buffer // what Read last returned; only Read touches it
	readErr error

	writing  sync.Mutex
	writeErr error // net.ErrClosed once a close frame has gone

	pingInterval, pongTimeout time.Duration

	mu       sync.Mutex
	timer    *time.Timer // for the next ping or its pong; nil if there are to be no more
	wantPong bool
	pongs    []byte // frames that go ahead of the next write
	aborted  error  // why this side reset the connection
}

func newConn(conn net.Conn, client bool, subprotocol string, options *Options) *Conn {
	c := &Conn{
		conn: stream.From(conn), client: client, subprotocol: subprotocol,
		pingInterval: cmp.Or(options.PingInterval, defaultPingInterval),
		pongTimeout:  cmp.Or(options.PongTimeout, defaultPongTimeout),
	}
	c.in.conn = c.conn
	c.checker.Rules = wsframe.Rules{
		FromClient: !client,
		MaxMessage: max(cmp.Or(options.MaxMessage, defaultMaxMessage), 0),
		Messages:   options.Messages,
		Unmetered:  options.Messages < 0,
		Period:     cmp.Or(options.Period, time.Second),
	}
	c.startPings()
	return c
}

// Subprotocol returns the one that was agreed, or "".
func (c *Conn) Subprotocol() string { return c.subprotocol }

// Close sends a close frame, discards messages until the peer's own, and closes the connection. After
// 2 seconds it resets it instead. The reason is at most 123 bytes of UTF-8, and must be empty with
// NoStatus; with bad arguments nothing happens. Closing again does no harm.
func (c *Conn) Close(code Code, reason string) error {
	switch {
	case !wsframe.ValidCode(int(code)) && (code != NoStatus || reason != ""):
		return fmt.Errorf("websocket: close code %d cannot be sent", code)
	case len(reason) > maxReason || !utf8.ValidString(reason):
		return errors.New("websocket: a close reason must be at most 123 bytes of UTF-8")
	}
	defer c.limitClosing().Stop()
	c.sendClose(code, reason)

	c.reading.Lock()
	defer c.reading.Unlock()
	for c.readErr == nil {
		_, _ = c.receive(func([]byte) {}) // the failure stays in readErr
	}
	if _, closed := errors.AsType[*CloseError](c.readErr); closed {
		return nil
	}
	return c.readErr
}

// Abort resets the connection without a close frame, and makes every call fail. It never waits.
func (c *Conn) Abort() { c.abort(net.ErrClosed) }

func (c *Conn) abort(cause error) {
	c.mu.Lock()
	c.aborted = cmp.Or(c.aborted, cause)
	c.mu.Unlock()
	c.stopPings()
	_ = c.conn.Abort() // it fails only if the connection is closed already
}

// blame prefers the cause of an abort to the failure that the abort brought about.
func (c *Conn) blame(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(c.aborted, err)
}

func (c *Conn) limitClosing() *time.Timer {
	return time.AfterFunc(wsframe.CloseTimeout, func() { c.abort(errCloseTimeout) })
}

// finish ends the connection for the reason that reading has met. The caller holds reading.
func (c *Conn) finish(err error) {
	defer c.in.release()
	closing, orderly := errors.AsType[*CloseError](err)
	if !orderly {
		c.readErr = c.blame(err)
		c.abort(c.readErr)
		return
	}
	c.readErr = err
	c.stopPings()
	defer c.limitClosing().Stop()
	if !closing.Breach {
		c.sendClose(closing.Code, "")
	} else if c.sendClose(closing.Code, closing.Reason); c.conn.CloseWrite() == nil {
		c.in.drain() // closing with unread input is a reset, which may destroy the frame
	}
	c.conn.Close()
}
