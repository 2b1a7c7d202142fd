package http1

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxInformational bounds the 1xx heads before one answer.
const maxInformational = 100

var (
	errUnusable      = fmt.Errorf("%w: the connection is busy or closed", message.ErrNotSent)
	errUnaskedSwitch = errors.New("the server switched protocols unasked")
	errEarlySwitch   = errors.New("the server switched protocols without taking the request's body")
	errEndlessInform = errors.New("the server sent more than 100 informational replies")
)

var responses = sync.Pool{New: func() any { return new(message.Response) }}

// A ClientConn sends requests over one connection, one at a time.
type ClientConn struct {
	in       input
	out      output
	reply    reply
	upload   *upload // nil unless a goroutine is sending the body
	abort    func()  // made once, since a method value allocates
	busy     atomic.Bool
	spoiled  atomic.Bool
	detached atomic.Bool // the connection is no longer ours to close

	doubtful  bool          // the two sides may not agree on where the next message starts
	keepAlive time.Duration // negative until a reply gives it
}

var _ message.RoundTripper = (*ClientConn)(nil)

// NewClientConn takes ownership of conn.
func NewClientConn(conn net.Conn) *ClientConn {
	c := &ClientConn{in: input{conn: stream.From(conn)}, keepAlive: -1}
	c.reply.conn = c
	c.abort = func() {
		c.spoiled.Store(true)
		_ = c.in.conn.Abort()
	}
	return c
}

// Reusable reports whether the last exchange ended cleanly, and the server has neither closed the
// connection nor sent anything since. Ask after closing a reply, and again just before the next use.
func (c *ClientConn) Reusable() bool {
	return !c.busy.Load() && !c.spoiled.Load() && !c.in.conn.Readable()
}

// KeepAliveTimeout returns how long the server says that it keeps this connection idle: the latest
// "Keep-Alive: timeout=N" of any reply on it, which may be zero. It must not run during RoundTrip.
func (c *ClientConn) KeepAliveTimeout() (timeout time.Duration, given bool) {
	return max(c.keepAlive, 0), c.keepAlive >= 0
}

// Close closes the connection. An exchange in progress fails, and its reply must still be closed.
func (c *ClientConn) Close() error {
	c.spoiled.Store(true)
	if c.detached.Load() {
		return nil
	}
	return c.in.conn.Close()
}

// RoundTrip sends r as HTTP/1.1. The reply is part of the connection: it is valid until it is closed.
//
// An error is the request's cause if it was cancelled, and the body's own error if that failed. A
// timeout wraps os.ErrDeadlineExceeded. message.ErrNotSent implies that the body is untouched. Only
// a request's body can make it fail with a *message.Refusal.
func (c *ClientConn) RoundTrip(r *message.Request, options message.CallOptions) (message.Reply, error) {
	if c.spoiled.Load() || c.busy.Swap(true) {
		return nil, errUnusable
	}
	c.out = output{conn: c.in.conn, request: r}
	whole, touched, err := c.prepare()
	if err != nil {
		c.out.release()
		c.busy.Store(false)
		return nil, err
	}
	r.OnCancel(c.abort)
	r.SetCarrier(&c.in.conn)
	if err = c.send(whole, touched, options.ResponseTimeout); err == nil {
		err = c.receive(options)
	}
	if err != nil {
		err = c.blame(err)
		c.abort()
		c.finish()
		return nil, err
	}
	return &c.reply, nil
}

// receive reads heads until the final one, and readies the reply's body.
func (c *ClientConn) receive(options message.CallOptions) error {
	for count := range maxInformational + 1 {
		text, err := c.readHead(count == 0)
		if err != nil {
			return err
		}
		if count == 0 { // Taken no sooner, it is the one that was just given back, and still in the cache.
			c.reply.head = responses.Get().(*message.Response)
		}
		head := c.reply.head
		terms, fault := parseResponse(text, c.out.request.Method, head)
		c.doubtful = c.doubtful || terms.doubtful
		switch {
		case fault != nil:
			return malformed(fault)
		case head.Status >= http.StatusOK || head.Status == http.StatusSwitchingProtocols:
			return c.accept(terms)
		case head.Status == http.StatusContinue:
			c.upload.proceed(true)
		case options.Inform != nil:
			head.Length = 0
			if err := options.Inform.WriteHead(head); err != nil {
				return err
			}
		}
		head.Reset()
	}
	return errEndlessInform
}

func (c *ClientConn) readHead(first bool) ([]byte, error) {
	s := scanner{maxFirstLine: maxStatusLine, fieldsLeft: maxReplyFields, lenient: true}
	for skipped := 0; ; {
		if count := c.in.skipEmptyLines(maxEmptyLines - skipped); count > 0 {
			skipped, s.seen = skipped+count, 0
		}
		if size, fault := s.scan(c.in.unread); fault != nil {
			return nil, malformed(fault)
		} else if size > 0 {
			c.doubtful = c.doubtful || s.bare || skipped > 0
			return c.in.take(size), nil
		}
		if err := c.in.fill(replyReadSize); err != nil {
			return nil, replyFailure(err, first && len(c.in.unread) == 0)
		}
	}
}

func replyFailure(err error, silent bool) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if silent && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: %w", message.ErrNoReply, err)
	}
	return fmt.Errorf("waiting for the reply's head: %w", err)
}

// malformed keeps only the words of a fault: its status would blame the client.
func malformed(fault *message.Refusal) error {
	return errors.New("the reply is malformed: " + fault.Reason)
}

// accept takes the head that was just read as the final one.
func (c *ClientConn) accept(terms replyTerms) error {
	r, head := c.out.request, c.reply.head
	frame, persists, length := terms.frame, terms.persists, head.Length
	if terms.keepAlive >= 0 {
		c.keepAlive = terms.keepAlive
	}
	c.reply.switched = grammar.Switches(r.Method, head.Status)
	if head.Status == http.StatusSwitchingProtocols && len(head.Upgrade) == 0 && grammar.TokenLength(r.Upgrade) == len(r.Upgrade) {
		head.Upgrade = r.Upgrade // the only protocol that it can mean
	}
	switch {
	case head.Status == http.StatusSwitchingProtocols && (len(r.Upgrade) == 0 || len(head.Upgrade) == 0):
		return errUnaskedSwitch
	case c.reply.switched, head.Status == http.StatusNoContent:
		persists = persists && !c.reply.switched
		frame, length, head.Length = byLength, 0, 0
	case r.Method == http.MethodHead, head.Status == http.StatusNotModified:
		frame, length = byLength, 0
	}
	c.reply.persists = persists && frame != byClose
	c.upload.answered(head.Status)
	// The new protocol starts after the request's body, even if the server answers before reading it.
	if c.reply.switched && !c.upload.wait() {
		return errEarlySwitch
	}
	c.reply.start(&c.reply, &c.in, r, frame, length)
	c.reply.chunks.lenient = true
	return nil
}

// blame prefers the cause of an abort to the failure that the abort brought about.
func (c *ClientConn) blame(err error) error {
	if cause := c.out.request.Err(); cause != nil {
		return cause
	}
	if cause := c.upload.failure(); cause != nil {
		return cause
	}
	return err
}

// finish lets go of the request and of all borrowed memory.
func (c *ClientConn) finish() {
	if c.upload != nil {
		c.upload.stop()
		c.upload = nil
	}
	c.out.request.OnCancel(nil)
	c.out.request.SetCarrier(nil)
	c.out.release()
	c.in.release()
	if c.reply.head != nil {
		c.reply.head.Reset()
		responses.Put(c.reply.head)
	}
	c.reply.head, c.reply.request, c.out.request = nil, nil, nil
	c.busy.Store(false)
}

// A reply is the message.Reply of a ClientConn.
type reply struct {
	body
	conn               *ClientConn
	head               *message.Response // nil between exchanges
	persists, switched bool
}

func (r *reply) Head() *message.Response { return r.head }

func (r *reply) Takeover() (net.Conn, error) {
	if !r.switched {
		return nil, errNoSwitch
	}
	return r.in.takeover()
}

// Detach implements message.Detacher.
func (r *reply) Detach() (ended func()) {
	r.conn.detached.Store(true)
	r.request.OnCancel(nil)
	r.request.SetCarrier(nil)
	return func() {}
}

func (r *reply) Close() error {
	if r.head == nil {
		return nil
	}
	c := r.conn
	whole, last := r.ended(), !r.persists || c.doubtful || r.chunks.mended || len(r.in.unread) > 0
	if !whole {
		c.abort()
	} else if last {
		c.spoiled.Store(true)
	}
	c.finish()
	if whole && last {
		c.Close()
	}
	return nil
}

func (*reply) beforeWait() {}

func (r *reply) explain(err error) error {
	if fault, ok := errors.AsType[*message.Refusal](err); ok {
		return malformed(fault)
	}
	return r.conn.blame(err)
}
