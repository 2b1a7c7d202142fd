package http2

import (
	"io"
	"math"
	"slices"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// maxChunk is the most room that data gets at once when it has to queue, however small its frames are.
const maxChunk = 32 << 10

// admit checks a DATA frame, whose size includes its padding, and counts it.
func (f *flow) admit(size, length int, last bool) (http2.ErrCode, *message.Refusal) {
	switch {
	case f.received:
		return http2.ErrCodeStreamClosed, errFrameOrder
	case !f.headed:
		return http2.ErrCodeProtocol, errFrameOrder
	case !f.window.take(size):
		return http2.ErrCodeFlowControl, errWindow
	case f.expected == message.UnknownLength:
	case int64(length) > f.expected, last && int64(length) < f.expected:
		return http2.ErrCodeProtocol, errWrongLength
	default:
		f.expected -= int64(length)
	}
	return http2.ErrCodeNo, nil
}

func (f *flow) store(data []byte) {
	for len(data) > 0 {
		if len(f.chunks) == 0 {
			f.addChunk(len(data))
		}
		tail := f.chunks[len(f.chunks)-1]
		n := min(len(data), cap(tail.B)-len(tail.B))
		f.queued += n
		if tail.B, data = append(tail.B, data[:n]...), data[n:]; len(data) > 0 {
			// Chunks grow with the queue, so a peer cannot take much memory that it has not filled.
			f.addChunk(max(len(data), min(f.queued/4, maxChunk)))
		}
	}
	f.readable.open()
}

func (f *flow) addChunk(size int) {
	chunk := buffer.Get(size)
	f.hold(cap(chunk.B))
	f.chunks = append(f.chunks, chunk)
}

func (f *flow) dropChunk(chunk *buffer.Buffer) {
	f.hold(-cap(chunk.B))
	chunk.Release()
}

func (f *flow) endReceiving() {
	if f.received = true; f.sent {
		delete(f.conn.streams, f.id)
	}
	f.readable.open()
}

// stopReading fails the body, and drops what has arrived and whatever follows.
func (f *flow) stopReading(cause error) {
	for _, chunk := range f.chunks {
		f.dropChunk(chunk)
	}
	f.conn.credit(f.queued + f.unpaid)
	f.repayWindow()
	clear(f.chunks)
	f.chunks, f.unread, f.queued, f.unpaid = f.chunks[:0], nil, 0, 0
	if f.readErr == nil {
		f.readErr = cause
	}
	f.readable.open()
}

func (f *flow) returnLent() {
	if f.lent != nil {
		f.dropChunk(f.lent)
		f.lent = nil
		f.payForLent()
	}
}

// payForLent frees the chunk's part of the windows. Until then they bound it too.
func (f *flow) payForLent() {
	f.consumed(f.unpaid)
	f.unpaid = 0
}

// hasPiece reports whether there is data that may be handed over.
func (f *flow) hasPiece() bool {
	held := f.holdsLast && f.expected == 0 && !f.received && len(f.chunks) == 1
	return len(f.unread) > 0 || len(f.chunks) > 0 && !held
}

func (f *flow) ready() bool { return f.hasPiece() || f.received || f.readErr != nil }

func (f *flow) readToEnd() bool { return f.received && f.readErr == nil && !f.hasPiece() }

func (f *flow) take(limit int) ([]byte, error) {
	if len(f.unread) == 0 {
		f.returnLent()
	}
	f.request.NoteProgress()
	for !f.ready() {
		f.owner.beforeWait()
		if !f.conn.wait(&f.readable, f.request.StallDeadline()) {
			f.stopReading(errBodyTooSlow)
		}
	}
	if !f.hasPiece() && f.readErr != nil {
		return nil, f.readErr
	}
	if len(f.unread) == 0 && len(f.chunks) > 0 {
		f.lent, f.unread = f.chunks[0], f.chunks[0].B
		f.chunks = slices.Delete(f.chunks, 0, 1)
		f.queued, f.unpaid = f.queued-len(f.unread), len(f.unread)
	}
	n := min(limit, len(f.unread))
	piece := f.unread[:n:n]
	if f.unread = f.unread[n:]; f.readToEnd() {
		f.payForLent() // its reader will not come back
		f.repayWindow()
		return piece, io.EOF
	}
	return piece, nil
}

// next takes the lock.
func (f *flow) next(limit int) ([]byte, error) {
	f.conn.mu.Lock()
	piece, err := f.take(limit)
	f.conn.mu.Unlock()
	if err != nil && err != io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
		err = f.owner.explain(err)
	}
	return piece, err
}

func (f *flow) Next() ([]byte, error) { return f.next(math.MaxInt) }

func (f *flow) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	piece, err := f.next(len(p))
	return copy(p, piece), err
}

func (f *flow) Ready() bool {
	f.conn.mu.Lock()
	defer f.conn.mu.Unlock()
	return f.ready()
}

func (f *flow) Trailer() *message.Header {
	f.conn.mu.Lock()
	defer f.conn.mu.Unlock()
	if !f.readToEnd() || len(f.trailer.Fields) == 0 {
		return nil
	}
	return &f.trailer
}

func (f *flow) Interrupt() {
	f.conn.mu.Lock()
	defer f.conn.mu.Unlock()
	if !f.readToEnd() {
		f.stopReading(errInterrupted)
	}
}
