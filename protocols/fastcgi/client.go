package fastcgi

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

var (
	errUnusable = fmt.Errorf("%w: the connection is busy or closed", message.ErrNotSent)
	errNoHead   = errors.New("the server ended the request without a whole head")
)

var responses = sync.Pool{New: func() any { return new(message.Response) }}

// Options hold for all of a connection's requests.
type Options struct {
	// KeepConn asks the server to keep the connection after each reply. An idle one holds a child of php-fpm.
	KeepConn bool
	// HalfClose, without KeepConn, ends our side of the connection with the request. php-fpm waits for that
	// end after each reply, so this frees its child sooner. Other servers may take it for an abort.
	HalfClose bool
	// Stderr, if set, is given the first 8 KiB of a request's error output, once, as the exchange ends.
	Stderr func(r *message.Request, text []byte)
}

// A ClientConn sends requests over one connection, one at a time.
type ClientConn struct {
	conn    stream.Conn
	options Options
	request *message.Request // nil between exchanges
	upload  *upload          // nil unless a goroutine is sending the body
	reply   reply
	lastID  uint16 // no two requests of a connection share one
	busy    atomic.Bool
	spoiled atomic.Bool
}

var _ message.RoundTripper = (*ClientConn)(nil)

// NewClientConn takes ownership of conn.
func NewClientConn(conn net.Conn, options Options) *ClientConn {
	if sized, ok := conn.(interface{ ExpectInput(size int) }); ok {
		sized.ExpectInput(readSize)
	}
	return &ClientConn{conn: stream.From(conn), options: options}
}

// Reusable reports whether the last exchange ended cleanly, and the server has neither closed the
// connection nor sent anything since. Ask after closing a reply, and again just before the next use.
func (c *ClientConn) Reusable() bool {
	return !c.busy.Load() && !c.spoiled.Load() && !c.conn.Readable()
}

// Close closes the connection. An exchange in progress fails, and its reply must still be closed.
func (c *ClientConn) Close() error {
	c.spoiled.Store(true)
	return c.conn.Close()
}

func (c *ClientConn) abort() {
	c.spoiled.Store(true)
	_ = c.conn.Abort()
}

// sent follows the request's last record.
func (c *ClientConn) sent() {
	if c.options.HalfClose && !c.options.KeepConn {
		_ = c.conn.CloseWrite() // the read reports a dead connection
	}
}

// RoundTrip is Call with no params, and so with no script.
func (c *ClientConn) RoundTrip(r *message.Request, options message.CallOptions) (message.Reply, error) {
	return c.Call(r, options, nil)
}

// Call sends r with params, which it does not keep. The reply is part of the connection: it is valid
// until it is closed.
//
// An error is the request's cause if it was cancelled, and the body's own error if that failed. A
// timeout wraps os.ErrDeadlineExceeded. message.ErrNotSent implies that the body is untouched. A request
// that CGI cannot carry fails with a *message.Refusal.
//
// php-fpm runs a script even if its body is cut short, so pass only a body that has arrived whole.
func (c *ClientConn) Call(r *message.Request, options message.CallOptions, params []Param) (message.Reply, error) {
	if c.spoiled.Load() || c.busy.Swap(true) {
		return nil, errUnusable
	}
	if c.lastID++; c.lastID == math.MaxUint16 {
		c.spoiled.Store(true)
	}
	out := output{conn: c.conn, request: r, id: c.lastID}
	if err := out.prepare(params, c.options.KeepConn); err != nil {
		out.release()
		c.busy.Store(false)
		return nil, err
	}
	c.request, c.reply = r, reply{client: c, records: decoder{id: c.lastID}}
	r.OnCancel(c.abort)
	r.SetCarrier(&c.conn)
	err := c.send(&out, options.ResponseTimeout)
	if err == nil {
		err = c.receive()
	}
	if err != nil {
		err = c.blame(err)
		c.abort()
		c.finish()
		return nil, err
	}
	return &c.reply, nil
}

// receive reads the head, and readies the reply's body.
func (c *ClientConn) receive() error {
	r := &c.reply
	var gathered *buffer.Buffer // nil if the head comes in one read
	defer func() {
		if gathered != nil {
			gathered.Release()
		}
	}()
	for {
		if err := r.fill(); err != nil {
			return c.headFailure(err, gathered == nil)
		}
		text, seen := r.stdout, 0
		if gathered != nil {
			seen, gathered = len(gathered.B), gathered.Append(text)
			text = gathered.B
		}
		size := headSize(text, seen)
		switch {
		case size > 0:
			r.stdout = r.stdout[size-seen:]
			return r.start(text[:size])
		case len(text) > maxHeadSize:
			return errLargeHead
		case r.records.ended:
			return errNoHead
		case gathered == nil && len(text) > 0:
			gathered = buffer.Get(len(text)).Append(text)
		}
	}
}

func (c *ClientConn) headFailure(err error, first bool) error {
	declined := errors.Is(err, errDeclined) && first && len(c.reply.stdout) == 0
	switch {
	case declined && c.request.Body == nil:
		return fmt.Errorf("%w: %w", message.ErrNotSent, err)
	case declined:
		return fmt.Errorf("%w: %w", message.ErrTurnedAway, err)
	case errors.Is(err, errDeclined), errors.Is(err, errNotFastCGI):
		return err
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	if first && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: %w", message.ErrNoReply, err)
	}
	return fmt.Errorf("waiting for the reply's head: %w", err)
}

// blame prefers the cause of an abort to the failure that the abort brought about.
func (c *ClientConn) blame(err error) error {
	if cause := c.request.Err(); cause != nil {
		return cause
	}
	if cause := c.upload.failure(); cause != nil {
		return cause
	}
	return err
}

// finish lets go of the request and of all borrowed memory.
func (c *ClientConn) finish() {
	r := &c.reply
	if c.upload != nil {
		c.upload.stop()
		c.upload = nil
	}
	c.request.OnCancel(nil)
	c.request.SetCarrier(nil)
	if len(r.records.stderr) > 0 && c.options.Stderr != nil {
		c.options.Stderr(c.request, r.records.stderr)
	}
	r.release()
	if r.head != nil {
		r.head.Reset()
		responses.Put(r.head)
	}
	c.request, r.head, r.records.stderr = nil, nil, nil
	c.busy.Store(false)
}
