package http2

import (
	"errors"
	"net"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// An exchange is the sending.Wire of its own reply. The functions of this file take the lock where they
// need it.

func (x *exchange) SendInterim(head *message.Response) error {
	x.head = encodeResponse(head)
	if x.expects && sending.AnswersExpectation(head.Status) {
		x.waiveContinue()
	}
	return x.SendPiece(nil)
}

func (x *exchange) HoldHead(head *message.Response, framing sending.Framing) {
	x.head = encodeResponse(head)
	if framing.Length != message.UnknownLength {
		x.head.B = appendLength(x.head.B, framing.Length)
	}
	if x.expects {
		x.waiveContinue()
	}
}

func (x *exchange) waiveContinue() {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.owesContinue = false
}

func encodeResponse(head *message.Response) *buffer.Buffer {
	block := newBlock(head.Header.Fields, 0)
	b, dated := appendFields(appendStatus(block.B, head.Status), head.Header.Fields)
	if sending.NeedsDate(head.Status, dated) {
		b = appendNamed(b, dateIndex, grammar.FormatDate(time.Now()))
	}
	block.B = b
	return block
}

func (x *exchange) SendPiece(piece []byte) error {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	if err := x.sendHead(false); err != nil {
		return err
	}
	return x.flow.sendData(piece)
}

func (x *exchange) SendEnd(trailer *message.Header) error {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	headOnly := x.head != nil && (trailer == nil || len(trailer.Fields) == 0)
	if err := x.sendHead(headOnly); err != nil || headOnly {
		return err
	}
	return x.flow.sendEnd(trailer)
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

// Cut implements message.Cutter.
func (x *exchange) Cut(cause error) {
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.request.Cancel(cause)
	x.flow.reset(http2.ErrCodeEnhanceYourCalm, cause)
	x.flow.stopReading(cause)
}

func (x *exchange) SendReset(cause error) {
	code := http2.ErrCodeInternal
	if errors.Is(x.request.Err(), message.ErrCanceled) {
		code = http2.ErrCodeCancel
	}
	x.conn.mu.Lock()
	defer x.conn.mu.Unlock()
	x.flow.reset(code, cause)
}

func (*exchange) Takeover(*message.Response) (net.Conn, error) { return nil, errNoTakeover }
