package buffering

import (
	"errors"
	"io"
	"math"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

var (
	errNotHeld     = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "there is no room for the body"}
	errInterrupted = errors.New("reading the body was interrupted")
)

var heldRequests = sync.Pool{New: func() any { return new(heldRequest) }}

// A heldRequest owns a request's body until the exchange ends. It stands in for the reply to learn when
// that is.
type heldRequest struct {
	message.Reply
	request *message.Request
	source  message.Body
	body    heldBody
}

func newHeldRequest(r *message.Request, c claim) *heldRequest {
	h := heldRequests.Get().(*heldRequest)
	c.source = r.Body
	h.request, h.source, h.body.spool.claim = r, r.Body, c
	return h
}

// receive reads the body to its end, and makes the request one that has a length. A trailer is dropped.
func (h *heldRequest) receive(maxBody int64) error {
	r, spool := h.request, &h.body.spool
	spool.bulky = r.Length > maxInMemory
	err := h.fill(maxBody)
	if !spool.settle() {
		err = spool.refuse(errGaveWay)
	}
	if err != nil {
		return err
	}
	// We have answered the expectation, and a server that ignores one would keep the body waiting.
	r.Body, r.Length, r.ExpectsContinue = &h.body, spool.size, false
	if r.Length == 0 {
		r.Body = nil
	}
	return nil
}

func (h *heldRequest) fill(maxBody int64) error {
	spool := &h.body.spool
	for {
		piece, err := h.source.Next()
		last := err == io.EOF //nolint:errorlint // an error that wraps io.EOF is no clean end
		switch {
		case err != nil && !last:
			return err
		case int64(len(piece)) > maxBody-spool.size:
			return ErrTooLarge
		case last:
			spool.borrow(piece) // the source is not read again, so its last piece stays valid
			return nil
		}
		if err := spool.write(piece); err != nil {
			return spool.refuse(err)
		}
	}
}

// ReadSpan implements stream.SpanReader.
func (h *heldRequest) ReadSpan(w stream.SpanWriter) error {
	return stream.OfferSpan(h.Reply, w)
}

// Close must be called exactly once: h may be another request's after it.
func (h *heldRequest) Close() error {
	err := h.Reply.Close()
	h.release()
	return err
}

func (h *heldRequest) release() {
	h.request.Body = h.source
	h.body.spool.release()
	h.body.Rewind()
	h.Reply, h.request, h.source, h.body.spool.claim = nil, nil, nil, claim{}
	heldRequests.Put(h)
}

// A heldBody is a message.Body that has arrived, and can be read any number of times.
type heldBody struct {
	spool       spool
	interrupted atomic.Bool
}

// Rewind makes the next read start from the first byte, also after Interrupt. Nothing may be reading.
func (b *heldBody) Rewind() {
	b.spool.rewind()
	b.interrupted.Store(false)
}

func (b *heldBody) Next() ([]byte, error) { return b.next(math.MaxInt) }

func (b *heldBody) Read(p []byte) (int, error) {
	piece, err := b.next(len(p))
	return copy(p, piece), err
}

func (b *heldBody) next(limit int) ([]byte, error) {
	if b.interrupted.Load() && !b.spool.drained() {
		return nil, errInterrupted
	}
	piece, err := b.spool.next(limit)
	switch {
	case err != nil:
		return nil, b.spool.refuse(err)
	case b.spool.drained():
		return piece, io.EOF
	}
	return piece, nil
}

func (*heldBody) Ready() bool              { return true }
func (*heldBody) Trailer() *message.Header { return nil }
func (b *heldBody) Interrupt()             { b.interrupted.Store(true) }
