package sending

import (
	"cmp"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
)

// A Wire encodes one reply in one version of HTTP. A Writer calls it only in a valid order, with a body
// that keeps to its framing. A method that fails has ended the exchange, and no other is called after it.
type Wire interface {
	// SendInterim sends a 1xx head at once.
	SendInterim(head *message.Response) error
	// HoldHead encodes the final head, which leaves with the next SendPiece or SendEnd.
	HoldHead(head *message.Response, framing Framing)
	// SendPiece sends a piece of the body, which may be empty.
	SendPiece(piece []byte) error
	// SendEnd ends the body. The trailer may be nil, and is dropped if the framing has no place for it.
	SendEnd(trailer *message.Header) error
	// SendReset ends the exchange so that the client cannot take it for complete.
	SendReset(cause error)
}

// A phase is how far a reply has come.
type phase uint8

const (
	beforeHead phase = iota
	inBody
	complete
	takenOver
	aborted
)

// A Writer is a message.ResponseWriter but for Takeover. A protocol embeds it in its exchange, sets both
// fields, and calls Finish when the handler has returned. It belongs to the goroutine that writes.
type Writer struct {
	Wire Wire
	// Method is the request's as it came, since the handler may edit the request.
	Method string

	phase     phase
	bodiless  bool
	remaining Remaining
	err       error // why the phase is aborted
}

// Heads for handlers that write none.
var (
	emptyOK    = message.Response{Status: http.StatusOK}
	streamedOK = message.Response{Status: http.StatusOK, Length: message.UnknownLength}
)

// WriteHead implements message.ResponseWriter.
func (w *Writer) WriteHead(head *message.Response) error {
	switch {
	case w.phase != beforeHead:
		return w.CheckHead()
	case head.Status < 100 || head.Status > 999 || head.Status == http.StatusSwitchingProtocols:
		return w.abort(errStatus)
	case head.Status < http.StatusOK:
		return w.note(w.Wire.SendInterim(head))
	}
	framing := frame(w.Method, head)
	w.phase, w.bodiless = inBody, framing.Bodiless
	if !framing.Bodiless {
		w.remaining = Remaining(framing.Length)
	}
	w.Wire.HoldHead(head, framing)
	return nil
}

// CheckHead fails if it is too late for a head.
func (w *Writer) CheckHead() error {
	if w.phase == beforeHead {
		return nil
	}
	return cmp.Or(w.err, errHeadWritten)
}

// enterBody writes the implied head if there was none, and fails if the body is over.
func (w *Writer) enterBody() error {
	switch w.phase {
	case beforeHead:
		return w.WriteHead(&streamedOK)
	case inBody:
		return nil
	}
	return cmp.Or(w.err, ErrEnded)
}

// Write implements message.ResponseWriter.
func (w *Writer) Write(p []byte) (int, error) {
	if err := w.enterBody(); err != nil {
		return 0, err
	}
	piece := p
	if w.bodiless {
		piece = nil
	}
	if err := w.remaining.Take(piece); err != nil {
		return 0, w.abort(err)
	}
	if err := w.Wire.SendPiece(piece); err != nil {
		return 0, w.note(err)
	}
	return len(p), nil
}

// Flush implements message.ResponseWriter.
func (w *Writer) Flush() error {
	if w.phase != inBody {
		return w.err
	}
	return w.note(w.Wire.SendPiece(nil))
}

// WriteTrailer implements message.ResponseWriter.
func (w *Writer) WriteTrailer(trailer *message.Header) error {
	if err := w.enterBody(); err != nil {
		return err
	}
	if err := w.remaining.End(); err != nil {
		return w.abort(err)
	}
	if w.bodiless {
		trailer = nil
	}
	w.phase = complete
	return w.note(w.Wire.SendEnd(trailer))
}

// Abort implements message.ResponseWriter.
func (w *Writer) Abort() { _ = w.abort(ErrAborted) }

// abort returns the first cause.
func (w *Writer) abort(cause error) error {
	if w.phase == aborted {
		return w.err
	}
	w.Wire.SendReset(cause)
	return w.note(cause)
}

// note ends the reply if err is not nil.
func (w *Writer) note(err error) error {
	if err != nil {
		w.phase, w.err = aborted, err
	}
	return err
}

// Fits reports whether the body has a declared length, with room for so many bytes more.
func (w *Writer) Fits(length int64) bool {
	return w.phase == inBody && !w.bodiless && Remaining(length) <= w.remaining
}

// NoteSent counts bytes that Fits allowed and the protocol has sent by itself. It returns err.
func (w *Writer) NoteSent(n int64, err error) error {
	w.remaining -= Remaining(n)
	return w.note(err)
}

// NoteTakeover ends the reply with a head that the protocol has sent by itself. It returns err.
func (w *Writer) NoteTakeover(err error) error {
	w.phase = takenOver
	return w.note(err)
}

var plainText = []message.Field{{Name: []byte("Content-Type"), Value: []byte("text/plain; charset=utf-8")}}

// Refuse answers a fault in the request, unless it is too late for a head.
func (w *Writer) Refuse(fault *message.Refusal) {
	body := []byte(fault.Reason + "\n")
	head := &message.Response{Status: fault.Status, Header: message.Header{Fields: plainText}, Length: int64(len(body))}
	if w.WriteHead(head) == nil {
		_, _ = w.Write(body) // kept in w.err
	}
}

// Finish completes what the handler of r has left. It reports whether the whole reply was sent, and
// otherwise why not. After a takeover that is neither so nor an error.
func (w *Writer) Finish(r *message.Request) (whole bool, err error) {
	if w.phase == beforeHead || w.phase == inBody && w.remaining == message.UnknownLength {
		// A handler that was cancelled has given up, so what it left is not a whole answer.
		if cause := r.Err(); cause != nil {
			return false, w.abort(cause)
		}
	}
	if w.phase == beforeHead {
		_ = w.WriteHead(&emptyOK) // kept in w.err
	}
	if w.phase == inBody {
		_ = w.WriteTrailer(nil) // kept in w.err
	}
	return w.phase == complete, w.err
}
