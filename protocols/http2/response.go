package http2

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// The functions of this file take the lock where they need it.

// A phase is how far a response has come.
type phase uint8

const (
	beforeHead phase = iota
	inBody
	complete
	aborted
)

func (x *exchange) WriteHead(head *message.Response) error {
	switch {
	case x.phase != beforeHead:
		return cmp.Or(x.err, errHeadWritten)
	case head.Status < 100 || head.Status > 999 || head.Status == http.StatusSwitchingProtocols:
		return x.abort(errStatus)
	}
	x.head = encodeResponse(head)
	if head.Status >= http.StatusOK {
		x.frameBody(head)
		x.phase = inBody
	}
	if x.expects && (x.phase == inBody || head.Status == http.StatusContinue) {
		x.conn.mu.Lock()
		x.owesContinue = false
		x.conn.mu.Unlock()
	}
	if x.phase == inBody {
		return nil
	}
	return x.send(nil)
}

func encodeResponse(head *message.Response) *buffer.Buffer {
	block := newBlock(head.Header.Fields, 0)
	b, dated := appendFields(appendNumber(block.B, ":status", int64(head.Status)), head.Header.Fields)
	if !dated && head.Status >= http.StatusOK {
		b = appendField(b, "date", grammar.FormatDate(time.Now()))
	}
	block.B = b
	return block
}

// frameBody decides whether there is a body, and adds its length to the head.
func (x *exchange) frameBody(head *message.Response) {
	length := max(head.Length, message.UnknownLength)
	x.bodiless = true
	switch {
	case head.Status == http.StatusNoContent:
		length = message.UnknownLength
	case head.Status == http.StatusResetContent:
		length = 0
	case head.Status == http.StatusNotModified:
		// Zero is more likely a length that was never set, and a cache might store it.
		length = cmp.Or(length, message.UnknownLength)
	case !x.isHead:
		x.bodiless, x.flow.unsent = false, length
	}
	if length != message.UnknownLength {
		x.head.B = appendNumber(x.head.B, "content-length", length)
	}
}

// enterBody writes the implied head if there was none, and fails if the body is over.
func (x *exchange) enterBody() error {
	switch x.phase {
	case beforeHead:
		return x.WriteHead(&streamedOK)
	case inBody:
		return nil
	}
	return cmp.Or(x.err, errEnded)
}

func (x *exchange) Write(p []byte) (int, error) {
	if err := x.enterBody(); err != nil {
		return 0, err
	}
	piece := p
	if x.bodiless {
		piece = nil
	}
	if err := x.flow.count(piece); err != nil {
		return 0, x.abort(err)
	}
	if err := x.send(piece); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (x *exchange) Flush() error {
	if x.phase != inBody {
		return x.err
	}
	return x.send(nil)
}

func (x *exchange) WriteTrailer(trailer *message.Header) error {
	if err := x.enterBody(); err != nil {
		return err
	}
	if x.flow.unsent > 0 {
		return x.abort(errShort)
	}
	x.phase = complete
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	if x.bodiless {
		trailer = nil
	}
	headOnly := x.head != nil && (trailer == nil || len(trailer.Fields) == 0)
	if err := x.sendHead(headOnly); err != nil || headOnly {
		return x.check(err)
	}
	return x.check(x.flow.sendEnd(trailer))
}

func (x *exchange) send(piece []byte) error {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	if err := x.sendHead(false); err != nil {
		return x.check(err)
	}
	return x.check(x.flow.sendData(piece))
}

// sendHead sends the head if one is held. It needs the lock.
func (x *exchange) sendHead(last bool) error {
	if x.head == nil {
		return nil
	}
	defer x.dropHead()
	return x.flow.sendBlock(x.head.B, last)
}

func (x *exchange) dropHead() {
	if x.head != nil {
		x.head.Release()
		x.head = nil
	}
}

// check notes that the stream has failed.
func (x *exchange) check(err error) error {
	if err != nil {
		x.phase, x.err = aborted, err
	}
	return err
}

func (x *exchange) Abort() { _ = x.abort(errAborted) }

// Cut implements message.Cutter.
func (x *exchange) Cut(cause error) {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.request.Cancel(cause)
	x.flow.reset(http2.ErrCodeEnhanceYourCalm, cause)
	x.flow.stopReading(cause)
}

// abort returns the first cause.
func (x *exchange) abort(cause error) error {
	if x.phase == aborted {
		return x.err
	}
	code := http2.ErrCodeInternal
	if errors.Is(x.request.Err(), message.ErrCanceled) {
		code = http2.ErrCodeCancel
	}
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.flow.reset(code, cause)
	return x.check(cause)
}

func (*exchange) Takeover(*message.Response) (net.Conn, error) { return nil, errNoTakeover }
