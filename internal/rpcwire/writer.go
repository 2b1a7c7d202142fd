package rpcwire

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

// fullQueue is how much may be queued before WaitRoom waits.
const fullQueue = 128 << 10

// A Writer queues frames from any goroutine, and writes them from one of its own that exists only while
// there are some. So no sender waits for the peer, frames share writes, and none is left half written.
// The senders bound the queue, with WaitRoom or Queued.
type Writer struct {
	conn  stream.Conn
	stall time.Duration
	run   func() // drain, bound once

	unwritten atomic.Int64 // of the parcel that is being written
	streak    atomic.Int64

	mu          sync.Mutex
	first, last *parcel // nil when the queue is empty
	queued      int
	room        chan struct{} // closed when the queue is short; nil if nobody waits
	writing     bool
	err         error
	done        chan struct{}
}

// NewWriter returns a writer that aborts conn when a write fails, or gets nowhere for the stall time.
// Zero means for ever. The connection's reader learns of that from its own error.
func NewWriter(conn stream.Conn, stall time.Duration) *Writer {
	w := &Writer{conn: conn, stall: stall, done: make(chan struct{})}
	w.run = w.drain
	return w
}

// Send queues a copy of the frame, and never waits. It fails once the writer has ended.
func (w *Writer) Send(f Frame) error { return w.SendFor(nil, f) }

// SendFor is Send, and keeps the frame's bytes on the account until they are written or dropped.
func (w *Writer) SendFor(account *Account, f Frame) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if w.last == nil {
		w.first = parcels.Get().(*parcel)
		w.last = w.first
	} else if !w.last.takes(&f) {
		w.last.next = parcels.Get().(*parcel)
		w.last = w.last.next
	}
	w.queued += w.last.add(&f, account)
	if !w.writing {
		w.writing = true
		go w.run()
	}
	return nil
}

// Retract drops the request with this id, if it is large and none of it has been written. It reports
// whether it has. A request with id zero stays.
func (w *Writer) Retract(id uint32) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for previous, p := (*parcel)(nil), w.first; p != nil && id != 0; previous, p = p, p.next {
		if p.retractID == id {
			w.unlink(previous, p)
			p.release()
			return true
		}
	}
	return false
}

// Queued returns how many bytes wait behind the write in progress.
func (w *Writer) Queued() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queued
}

// Held is Queued with what is left of the write in progress.
func (w *Writer) Held() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queued + int(w.unwritten.Load())
}

// Streak returns how many bytes the connection has taken since nothing was last waiting.
func (w *Writer) Streak() int { return int(w.streak.Load()) }

// WaitRoom waits until the queue is short, the writer has ended, or ctx has.
func (w *Writer) WaitRoom(ctx context.Context) error {
	w.mu.Lock()
	for w.err == nil && w.queued >= fullQueue {
		if w.room == nil {
			w.room = make(chan struct{})
		}
		room := w.room
		w.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	return w.err
}

// Close refuses further frames, and closes the connection after those that are queued. It does not wait.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(net.ErrClosed)
}

// Abort drops what is queued and resets the connection.
func (w *Writer) Abort() { w.abort(net.ErrClosed) }

// Done is closed once the writer has ended, closed the connection and stopped its goroutine.
func (w *Writer) Done() <-chan struct{} { return w.done }

func (w *Writer) abort(reason error) {
	_ = w.conn.Abort() // it may be closed already
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(reason)
	for p := w.first; p != nil; p = w.first {
		w.unlink(nil, p)
		p.release()
	}
}

func (w *Writer) end(reason error) {
	if w.err != nil {
		return
	}
	w.err = reason
	w.announceRoom()
	if !w.writing {
		w.writing = true
		go w.run()
	}
}

func (w *Writer) announceRoom() {
	if w.room != nil && (w.queued < fullQueue || w.err != nil) {
		close(w.room)
		w.room = nil
	}
}

// unlink takes a parcel out of the queue. previous is nil if it is the first.
func (w *Writer) unlink(previous, p *parcel) {
	if previous == nil {
		w.first = p.next
	} else {
		previous.next = p.next
	}
	if w.last == p {
		w.last = previous
	}
	w.queued -= p.size
	w.announceRoom()
}

func (w *Writer) drain() {
	w.mu.Lock()
	for w.first != nil {
		p := w.first
		w.unlink(nil, p)
		w.unwritten.Store(int64(p.size))
		w.mu.Unlock()
		if err := w.write(p); err != nil {
			w.abort(err)
		}
		w.unwritten.Store(0)
		p.release()
		w.mu.Lock()
	}
	w.writing = false
	w.streak.Store(0)
	ended := w.err != nil
	w.mu.Unlock()
	if ended {
		_ = w.conn.Close() // nobody is left to tell
		close(w.done)
	}
}

func (w *Writer) write(p *parcel) error {
	for i, chunk := range p.chunks {
		if w.stall > 0 {
			_ = w.conn.SetWriteDeadline(time.Now().Add(w.stall)) // the write reports a dead connection
		}
		if _, err := w.conn.Write(chunk.B); err != nil {
			return err
		}
		w.streak.Add(int64(p.drop(i)))
		w.unwritten.Store(int64(p.size))
	}
	return nil
}
