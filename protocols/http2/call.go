package http2

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxInformational bounds the 1xx heads before one answer.
const maxInformational = 100

var (
	errEndlessInform = refusal(http.StatusBadRequest, "it has more than 100 informational heads")
	errNoHeadInTime  = fmt.Errorf("waiting for the reply's head: %w", os.ErrDeadlineExceeded)
)

var calls = sync.Pool{New: func() any {
	k := new(call)
	k.cancel, k.task = func() { k.lockAndReset(sending.ErrAborted) }, k.run
	return k
}}

// A call is one request from a client, and is its message.Reply. The request's lock comes before the
// connection's, so the request and its body are used only while the connection is unlocked.
type call struct {
	flow
	head         message.Response
	cancel, task func() // made once, since a closure allocates
	uploading    sync.WaitGroup
	callState
}

// callState is the part of a call that starts from zero each time.
type callState struct {
	client  *ClientConn
	isHead  bool
	heads   int                 // of any status, so far
	informs []*message.Response // 1xx heads that RoundTrip has yet to pass on
	unsent  sending.Remaining   // of the request's body; belongs to the sender
	upload
}

// RoundTrip sends r on a new stream, in the slot that Reserve took or else in a free one.
//
// An error is the request's cause if it was cancelled, and the body's own error if that failed. A
// timeout wraps os.ErrDeadlineExceeded. message.ErrNotSent implies that the body is untouched: a stream
// that the server turns down after that gives message.ErrTurnedAway. Only a request's body, or a head
// over the server's MAX_HEADER_LIST_SIZE, can make it fail with a *message.Refusal.
func (c *ClientConn) RoundTrip(r *message.Request, options message.CallOptions) (message.Reply, error) {
	c.mu.Lock()
	claimed := c.claim()
	c.mu.Unlock()
	if !claimed {
		return nil, errUnusable
	}
	k := calls.Get().(*call)
	k.client, k.isHead = c, r.Method == http.MethodHead
	k.conn, k.request, k.owner = &c.conn, r, k
	r.OnCancel(k.cancel)
	err := k.send()
	if err == nil {
		err = k.awaitHead(options)
	}
	if err != nil {
		k.stop()
		err = k.explain(err)
		k.recycle()
		return nil, err
	}
	return k, nil
}

// send takes the lock.
func (k *call) send() error {
	c, r := k.client, k.request
	if !grammar.IsToken(r.Method) || !grammar.IsTarget(r.Target) || !grammar.IsValue(r.Host) {
		return errUnsendable
	}
	k.unsent = sending.Remaining(max(r.Length, message.UnknownLength))
	if err := k.unsent.End(); err != nil && r.Body == nil {
		return err
	}
	block := encodeRequest(r, c.scheme)
	defer block.Release()
	c.mu.Lock()
	defer c.mu.Unlock()
	if exceeds(block.B, len(r.Header.Fields), c.headLimit) {
		return errOverServersLimit
	}
	if err := k.awaitRoom(false, len(block.B)); err != nil {
		return err
	}
	if !c.alive() {
		return errUnusable
	}
	k.open(c.nextStream())
	k.queueBlock(block.B, r.Body == nil)
	if r.Body != nil {
		k.startUpload()
	}
	return nil
}

func encodeRequest(r *message.Request, scheme string) *buffer.Buffer {
	block := newBlock(r.Header.Fields, len(r.Method)+len(r.Target)+len(r.Host))
	b := appendPseudo(block.B, methodIndex, r.Method)
	if r.Method == http.MethodConnect {
		b = appendNamed(b, authorityIndex, r.Target)
	} else {
		b = appendPseudo(appendPseudo(b, schemeIndex, scheme), pathIndex, r.Target)
		if len(r.Host) > 0 {
			b = appendNamed(b, authorityIndex, r.Host)
		}
	}
	b, _ = appendFields(b, r.Header.Fields)
	if r.AcceptsTrailers {
		b = appendField(b, []byte("te"), []byte("trailers"))
	}
	if r.ExpectsContinue && r.Body != nil {
		b = appendField(b, []byte("expect"), []byte("100-continue"))
	}
	switch {
	case r.Body != nil && r.Length < 0:
	case r.Length > 0, r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		b = appendLength(b, max(r.Length, 0))
	}
	block.B = b
	return block
}

// awaitHead takes the lock.
func (k *call) awaitHead(options message.CallOptions) error {
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	var deadline time.Time
	for {
		if k.sent && deadline.IsZero() {
			deadline = clock.After(options.ResponseTimeout)
		}
		switch {
		case len(k.informs) > 0:
			if err := k.inform(options); err != nil {
				return err
			}
		case k.headed:
			return nil
		case k.err != nil:
			return k.err
		case !k.conn.wait(&k.readable, deadline):
			return errNoHeadInTime
		}
	}
}

// inform lets go of the lock while it passes on one head.
func (k *call) inform(options message.CallOptions) error {
	head := k.informs[0]
	if k.informs = k.informs[1:]; options.Inform == nil {
		return nil
	}
	k.conn.mu.Unlock()
	defer k.conn.mu.Lock()
	return options.Inform.WriteHead(head)
}

func (k *call) receiveHead(block *section) *message.Refusal {
	k.heads++
	if fault := block.parseResponse(&k.head); fault != nil {
		return fault
	}
	k.hold(block.memory())
	k.readable.open()
	if k.head.Status < http.StatusOK {
		return k.receiveInformational(block.last)
	}
	switch k.expected = k.head.Length; {
	case k.head.Status == http.StatusNoContent:
		k.expected, k.head.Length, k.bodiless = 0, 0, true
	case k.isHead, k.head.Status == http.StatusNotModified:
		k.expected, k.bodiless = 0, true
	}
	if block.last && k.expected > 0 {
		return errWrongLength
	}
	k.headed, k.isReply = true, true
	k.permit(k.head.Status < http.StatusMultipleChoices) // a server that accepts without a 100 still wants the body
	if block.last {
		k.endReceiving()
	}
	return nil
}

func (k *call) receiveInformational(last bool) *message.Refusal {
	switch {
	case last:
		return errFrameOrder
	case k.heads > maxInformational:
		return errEndlessInform
	case k.head.Status == http.StatusContinue:
		k.permit(true)
	default:
		k.informs = append(k.informs, &message.Response{Status: k.head.Status, Header: k.head.Header})
	}
	k.head = message.Response{}
	return nil
}

func (k *call) lockAndReset(cause error) {
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	k.reset(http2.ErrCodeCancel, cause)
}

func (*call) beforeWait() {}

func (*call) admitTrailer(int) bool { return true }

// explain prefers the cause of an abort to the failure that the abort brought about.
func (k *call) explain(err error) error {
	if cause := k.request.Err(); cause != nil {
		return cause
	}
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	fault, refused := errors.AsType[*message.Refusal](err)
	switch {
	case k.bodyErr != nil:
		return k.bodyErr
	case fault == errOverServersLimit:
		return fault
	case fault == errBodyTooSlow:
		return errStalled
	case refused: // only its words are kept, since its status would blame the client
		return errors.New("the reply is malformed: " + fault.Reason)
	case !errors.Is(err, errUnserved) || k.heads > 0:
		return err
	case k.touched:
		return fmt.Errorf("%w: %w", message.ErrTurnedAway, err)
	}
	return fmt.Errorf("%w: %w", message.ErrNotSent, err)
}

func (k *call) Head() *message.Response { return &k.head }

func (*call) Takeover() (net.Conn, error) { return nil, errNoTakeover }

func (k *call) Close() error {
	if k.client != nil {
		k.stop()
		k.recycle()
	}
	return nil
}

// stop closes the stream, and returns once the request is no longer in use. It takes the lock.
func (k *call) stop() {
	k.request.OnCancel(nil)
	k.conn.mu.Lock()
	k.reset(http2.ErrCodeCancel, sending.ErrAborted)
	reading := k.reading
	k.conn.mu.Unlock()
	if reading {
		k.request.Body.Interrupt()
	}
	k.uploading.Wait()
}

// recycle takes the lock.
func (k *call) recycle() {
	c := k.client
	c.mu.Lock()
	k.release()
	c.callEnded()
	c.mu.Unlock()
	k.head.Reset()
	k.flowState, k.callState = flowState{}, callState{}
	calls.Put(k)
}
