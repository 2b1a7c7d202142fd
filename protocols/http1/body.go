package http1

import (
	"errors"
	"io"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// A framing is the way that a body's end is known.
type framing uint8

const (
	byLength framing = iota
	byChunks
	byClose
)

// The states of a body.
const (
	bodyOpen = iota
	bodyEnded
	bodyInterrupted
	bodyFailed
)

// A bodyOwner is the side of an exchange that a body arrives on.
type bodyOwner interface {
	// beforeWait is called when the body needs bytes from the connection.
	beforeWait()
	// explain turns a failure into what the body's reader is told.
	explain(err error) error
}

// A body is a message.Body on a connection. Only state may be touched by others than its reader.
type body struct {
	in        *input
	request   *message.Request // keeps the stall timeout
	owner     bodyOwner
	framing   framing
	remaining int64 // of the body or the current chunk
	chunks    chunkParser
	trailer   message.Header
	err       error
	state     atomic.Int32
}

// start readies a body, which may have been used before. Only byLength looks at length.
func (b *body) start(owner bodyOwner, in *input, r *message.Request, frame framing, length int64) {
	b.trailer.Reset()
	*b = body{in: in, request: r, owner: owner, framing: frame, trailer: b.trailer}
	switch frame {
	case byLength:
		b.remaining = length
		b.advance()
	case byClose:
		b.remaining = math.MaxInt64
	}
}

func (b *body) Next() ([]byte, error) { return b.next(math.MaxInt) }

func (b *body) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, b.err
	}
	piece, err := b.next(len(p))
	return copy(p, piece), err
}

func (b *body) next(limit int) ([]byte, error) {
	if b.state.Load() == bodyInterrupted {
		return nil, errInterrupted
	}
	for b.advance(); b.err == nil; b.advance() {
		if n := min(b.remaining, int64(min(limit, len(b.in.unread)))); n > 0 {
			piece := b.in.take(int(n))
			b.remaining -= n
			if b.advance(); b.ended() {
				return piece, io.EOF
			}
			return piece, nil
		}
		if err := b.wait(); errors.Is(err, errInterrupted) {
			return nil, err
		} else if err != nil {
			b.stop(err)
		}
	}
	return nil, b.err
}

// advance moves to the next data or to the end, as far as the bytes at hand allow.
func (b *body) advance() {
	if b.remaining > 0 || b.err != nil {
		return
	}
	if b.framing == byChunks {
		var fault *message.Refusal
		if b.remaining, fault = b.chunks.advance(b.in, &b.trailer); fault != nil {
			b.fail(fault)
			return
		}
		if b.chunks.next != nothingMore {
			return
		}
	}
	b.end()
}

// wait reads more, for as long as either direction of the exchange keeps moving.
func (b *body) wait() error {
	b.request.NoteProgress()
	deadline := b.request.StallDeadline()
	for {
		// Progress here also gives more time to a blocked write, which TLS could not try again.
		_ = b.in.conn.SetDeadline(deadline) // the read reports a dead connection
		if b.state.Load() == bodyInterrupted {
			return errInterrupted
		}
		b.owner.beforeWait()
		err := b.in.fill(bulkSize)
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		deadline = b.request.StallDeadline()
		if b.state.Load() != bodyInterrupted && !deadline.IsZero() && time.Until(deadline) <= 0 {
			return err
		}
	}
}

// stop ends the body because the connection has no more to give.
func (b *body) stop(err error) {
	switch {
	case !errors.Is(err, io.EOF):
		b.fail(err)
	case b.framing == byClose:
		b.end()
	default:
		b.fail(io.ErrUnexpectedEOF)
	}
}

func (b *body) end() {
	b.err = io.EOF
	b.state.Store(bodyEnded)
}

func (b *body) fail(err error) {
	b.err = b.owner.explain(err)
	b.state.Store(bodyFailed)
}

func (b *body) ended() bool { return b.state.Load() == bodyEnded }

func (b *body) Ready() bool {
	if b.advance(); b.state.Load() != bodyOpen {
		return true
	}
	return b.remaining > 0 && (len(b.in.unread) > 0 || b.in.conn.Readable())
}

func (b *body) Trailer() *message.Header {
	if !b.ended() || len(b.trailer.Fields) == 0 {
		return nil
	}
	return &b.trailer
}

func (b *body) Interrupt() {
	if b.state.CompareAndSwap(bodyOpen, bodyInterrupted) {
		_ = b.in.conn.SetReadDeadline(longAgo) // a dead connection has no waiting reader
	}
}
