package http2

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// uploadGrace is how long a client may go on sending after a complete response before it is told to
// stop. Some clients take that reset for a failure, and most uploads are about to end anyway.
const uploadGrace = 250 * time.Millisecond

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// An exchange is one request to a server and its response. It is the task that runs the handler, and
// the handler's ResponseWriter.
type exchange struct {
	flow    flow
	request message.Request
	task    func() // run, made once since a method value allocates
	exchangeState
}

// exchangeState is the part of an exchange that starts from zero each time.
type exchangeState struct {
	conn         *serverConn
	fault        *message.Refusal // in the request's head
	claim        headClaim
	expects      bool // as the request came, since the handler may edit it
	owesContinue bool

	// These belong to the goroutine that writes the response.
	sending.Writer
	head *buffer.Buffer // the final head until it leaves
}

// newExchange returns nil if there is no room for the head.
func newExchange(c *serverConn, id uint32, block *section) *exchange {
	x := exchanges.Get().(*exchange)
	if x.task == nil {
		x.task = x.run
	}
	f, r := &x.flow, &x.request
	if x.conn, x.claim.heads = c, &c.heads; !x.parse(block) {
		x.claim.release()
		c.heads.noteRefusal(block)
		x.recycle()
		return nil
	}
	x.Wire, x.Method = x, r.Method
	x.expects, x.owesContinue = r.ExpectsContinue, r.ExpectsContinue
	r.Peer = &c.peer
	r.SetStallTimeout(c.timeouts().Stall)
	f.conn, f.request, f.owner = &c.conn, r, x
	f.headed, f.received, f.holdsLast, f.expected = true, block.last, true, r.Length
	f.open(id)
	f.hold(x.claim.own)
	if x.fault != nil {
		f.expected, f.readErr = message.UnknownLength, x.fault
	} else if r.Length != 0 {
		r.Body = f
	}
	return x
}

// run and the functions that it calls take the lock where they need it.
func (x *exchange) run() {
	returned := false
	defer func() {
		if !returned {
			x.abandon(recover())
		}
	}()
	// A request that was reset before its turn came costs nothing more.
	served := x.fault == nil && x.request.Err() == nil
	if served {
		x.conn.server.Handler.Serve(x, &x.request)
	}
	x.answerFault(served)
	_, _ = x.Finish(&x.request) // a failure has reset the stream
	returned = true
	x.release()
}

// abandon ends an exchange whose handler did not return. Its memory may still be in use, so it is not
// recycled.
func (x *exchange) abandon(panicked any) {
	c := x.conn
	x.Abort()
	if panicked != nil {
		c.server.reportPanic(&c.peer, panicked)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	x.flow.stopReading(sending.ErrAborted)
	x.claim.release()
	c.handlerReturned()
}

// answerFault reports a fault in the request, and answers it if the handler has not.
func (x *exchange) answerFault(served bool) {
	c := x.conn
	c.mu.Lock()
	err := x.flow.readErr
	c.mu.Unlock()
	if served {
		err = markInBody(err)
	}
	fault, ok := errors.AsType[*message.Refusal](err)
	if !ok {
		return
	}
	if c.server.Refused != nil {
		c.server.Refused(&c.peer, fault)
	}
	x.Refuse(fault)
}

func (x *exchange) release() {
	c, f := x.conn, &x.flow
	c.mu.Lock()
	f.stopReading(sending.ErrEnded)
	if !f.closed() {
		for deadline := clock.After(uploadGrace); !f.closed() && c.wait(&f.readable, deadline); {
			continue
		}
		f.reset(http2.ErrCodeNo, sending.ErrEnded)
	}
	f.release()
	x.claim.release()
	c.handlerReturned()
	c.mu.Unlock()
	x.recycle()
}

func (x *exchange) recycle() {
	x.dropHead()
	x.request.Reset()
	x.flow.flowState, x.exchangeState = flowState{}, exchangeState{}
	exchanges.Put(x)
}

// beforeWait asks for the body, unless the final head has answered the expectation.
func (x *exchange) beforeWait() {
	if x.owesContinue {
		x.owesContinue = false
		x.flow.queueBlock(continueBlock, false)
	}
}

func (*exchange) explain(err error) error { return markInBody(err) }

// markInBody returns a refusal as one of a request that has reached its handler. It makes a copy, since
// heads and trailers share their faults.
func markInBody(err error) error {
	if fault, ok := errors.AsType[*message.Refusal](err); ok {
		return &message.Refusal{Status: fault.Status, Reason: fault.Reason, InBody: true}
	}
	return err
}

var continueBlock = appendStatus([]byte(emptyTable), http.StatusContinue)
