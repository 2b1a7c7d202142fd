package http1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxDiscard is the largest request body that is skipped, unread, to keep its connection.
const maxDiscard = 64 << 10

// usualHead is the largest head that is not worth a word to Request.Hold.
const usualHead = 8 << 10

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// An exchange is one request to a server and its response. It is the handler's ResponseWriter.
type exchange struct {
	request message.Request
	body    body
	exchangeState
}

// exchangeState is the part of an exchange that starts from zero each time.
type exchangeState struct {
	sending.Writer
	conn *serverConn
	out  output
	span stream.Span // here, so that offering one allocates nothing

	// What the client asked for, since the handler may edit the request.
	version     message.Version
	persists    bool
	upgrading   bool
	expects     bool
	discardable bool

	closing bool // the connection ends with this response

	// activity rises before and after each write, so it is odd during one. A tunnel leaves it odd.
	activity atomic.Uint32

	// continueMu orders the reader's 100 with the writer's heads. It is used only if expects is set.
	continueMu   sync.Mutex
	owesContinue bool
}

func newExchange(c *serverConn) *exchange {
	x := exchanges.Get().(*exchange)
	x.Wire, x.conn, x.out.conn, x.out.request = x, c, c.in.conn, &x.request
	x.request.Peer = &c.peer
	x.request.SetStallTimeout(c.server.state.Timeouts().Stall)
	return x
}

func (x *exchange) release() {
	x.out.release()
	x.request.Reset()
	x.body.in, x.exchangeState = nil, exchangeState{}
	exchanges.Put(x)
}

// run serves one request, and reports whether the connection can take another.
func (x *exchange) run() (again bool, err error) {
	if err := x.readRequest(); err != nil {
		return false, x.refuseHead(err)
	}
	x.conn.server.Handler.Serve(x, &x.request)
	return x.finish()
}

func (x *exchange) readRequest() error {
	s := scanner{maxFirstLine: x.conn.server.state.MaxLine(), fieldsLeft: maxRequestFields}
	head, err := x.readHead(&s)
	if err != nil {
		return err
	}
	r, in := &x.request, &x.conn.in
	var fault *message.Refusal
	x.persists, fault = parseRequest(head, r)
	x.Method = r.Method
	// A proxy before this one may not take LF for a line's end, and so see other requests than we do.
	x.persists = x.persists && !s.bare
	if fault != nil {
		return fault
	}
	if len(head) > usualHead {
		r.Hold(len(head))
	}
	if len(in.unread) == 0 {
		in.release()
	}
	x.version, x.upgrading = r.Version, r.Upgrade != nil
	x.expects, x.owesContinue = r.ExpectsContinue, r.ExpectsContinue
	x.discardable = r.Length > 0 && r.Length <= maxDiscard && !x.expects
	if r.Length == message.UnknownLength {
		x.body.start(x, in, r, byChunks, 0)
	} else {
		x.body.start(x, in, r, byLength, r.Length)
	}
	if r.Length != 0 {
		r.Body = &x.body
	}
	return nil
}

// readHead returns io.EOF if no request began.
func (x *exchange) readHead(s *scanner) ([]byte, error) {
	in := &x.conn.in
	skipped, timed := 0, false
	for {
		// Old clients send an empty line after a body.
		skipped += in.skipEmptyLines(maxEmptyLines - skipped)
		begun := in.begun()
		if begun {
			// Another protocol may never send a line's end.
			if in.unread[0] == tlsHandshakeRecord {
				return nil, ErrTLS
			}
			if !grammar.IsToken(in.unread[:1]) {
				return nil, errFirstLine
			}
			if size, fault := s.scan(in.unread); fault != nil {
				return nil, fault
			} else if size > 0 {
				return in.take(size), nil
			}
		}
		if !timed {
			x.setHeadDeadline()
			timed = true
		}
		if err := in.fill(requestReadSize); err != nil {
			return nil, headFailure(err, begun)
		}
	}
}

func (x *exchange) setHeadDeadline() {
	deadline := clock.After(x.conn.server.state.Timeouts().Header)
	if first := x.conn.firstDeadline; first != nil {
		deadline = *first
	}
	_ = x.out.conn.SetReadDeadline(deadline) // the read reports a dead connection
}

func headFailure(err error, begun bool) error {
	switch {
	case !begun:
		return io.EOF
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errHeadTooSlow
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errHeadCut
	}
	return err
}

func (x *exchange) refuseHead(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	if fault, ok := errors.AsType[*message.Refusal](err); ok {
		x.report(fault)
		x.writeRefusal(fault)
		x.linger()
	}
	return err
}

func (x *exchange) report(fault *message.Refusal) {
	// A client that merely gives up is not at fault.
	if refused := x.conn.server.Refused; refused != nil && fault != errHeadCut && fault != errBodyCut {
		refused(&x.conn.peer, fault)
	}
}

func (x *exchange) writeRefusal(fault *message.Refusal) {
	x.persists = false
	x.Refuse(fault)
}

// finish completes the response once the handler has returned.
func (x *exchange) finish() (again bool, err error) {
	if x.body.state.Load() == bodyFailed {
		err = x.answerFailedBody()
	}
	whole, failure := x.Finish(&x.request)
	switch {
	case !whole:
		return false, failure
	case !x.closing && x.skipBody():
		return true, nil
	case x.persists || !x.body.ended() || x.out.framing == byClose || len(x.conn.in.unread) > 0:
		x.linger()
	}
	return false, err
}

func (x *exchange) answerFailedBody() error {
	if fault, ok := errors.AsType[*message.Refusal](x.body.err); ok {
		x.report(fault)
		if x.CheckHead() == nil {
			x.writeRefusal(fault)
		}
	}
	return x.body.err
}

// canSkipBody reports whether the next request can be found. The body's reader may be running.
func (x *exchange) canSkipBody() bool {
	state := x.body.state.Load()
	return state == bodyEnded || x.discardable && state != bodyFailed
}

func (x *exchange) skipBody() bool {
	if x.body.ended() {
		return true
	}
	_ = x.out.conn.SetReadDeadline(clock.After(x.conn.server.state.Timeouts().Header))
	x.activity.Or(1) // the reply is complete, so its silence means nothing
	return x.canSkipBody() && x.conn.in.discard(x.body.remaining) == nil
}

func (x *exchange) linger() {
	x.activity.Or(1)
	x.out.renewDeadline()
	x.conn.linger()
}

// beforeWait asks for the body, unless the final head has answered the expectation.
func (x *exchange) beforeWait() {
	if !x.expects {
		return
	}
	x.continueMu.Lock()
	defer x.continueMu.Unlock()
	if x.owesContinue {
		x.owesContinue = false
		_, _ = io.WriteString(x.out.conn, "HTTP/1.1 100 Continue\r\n\r\n") // the read reports a dead connection
	}
}

func (x *exchange) explain(err error) error {
	if _, ok := errors.AsType[*message.Refusal](err); ok {
		return err
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errBodyTooSlow
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: %w", errBodyCut, err)
	}
	x.request.Cancel(message.ErrClientGone)
	return fmt.Errorf("%w: %w", message.ErrClientGone, err)
}
