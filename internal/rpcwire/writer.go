package rpcwire

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

const (
	// fullQueue is how much may be queued before WaitRoom waits.
	fullQueue = 128 << 10
	// writeSize is how much the peer must take within each stall time.
	writeSize = 64 << 10
)

// A Writer queues frames from any goroutine, and writes them from one of its own that exists only while
// there are some. So no sender waits for the peer, frames share writes, and none is left half written.
// The senders bound the queue, with WaitRoom or Queued.
type Writer struct {
	conn  stream.Conn
	stall time.Duration
	run   func() // drain, bound once

	mu      sync.Mutex
	queued  *buffer.Buffer // nil when empty
	room    chan struct{}  // closed when queued is taken; nil if nobody waits
	writing bool
	err     error
	done    chan struct{}
}

// NewWriter returns a writer that aborts conn when a write fails, or gets nowhere for the stall time.
// Zero means for ever. The connection's reader learns of that from its own error.
func NewWriter(conn stream.Conn, stall time.Duration) *Writer {
	w := &Writer{conn: conn, stall: stall, done: make(chan struct{})}
	w.run = w.drain
	return w
}

// Send queues a copy of the frame, and never waits. It fails once the writer has ended.
func (w *Writer) Send(f Frame) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	w.reserve(HeaderSize + f.PayloadSize() + checksumSize)
	w.queued.B = f.Append(w.queued.B)
	if !w.writing {
		w.writing = true
		go w.run()
	}
	return nil
}

// Queued returns how many bytes wait behind the write in progress.
func (w *Writer) Queued() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size()
}

// WaitRoom waits until the queue is short, the writer has ended, or ctx has.
func (w *Writer) WaitRoom(ctx context.Context) error {
	w.mu.Lock()
	for w.err == nil && w.size() >= fullQueue {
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
	if w.queued != nil {
		w.queued.Release()
		w.queued = nil
	}
	w.end(reason)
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

func (w *Writer) size() int {
	if w.queued == nil {
		return 0
	}
	return len(w.queued.B)
}

func (w *Writer) reserve(n int) {
	if w.queued == nil {
		w.queued = buffer.Get(n)
	} else if held := w.queued.B; cap(held)-len(held) < n {
		larger := buffer.Get(max(len(held)+n, 2*len(held)))
		larger.B = append(larger.B, held...)
		w.queued.Release()
		w.queued = larger
	}
}

func (w *Writer) announceRoom() {
	if w.room != nil {
		close(w.room)
		w.room = nil
	}
}

func (w *Writer) drain() {
	w.mu.Lock()
	for w.queued != nil {
		batch := w.queued
		w.queued = nil
		w.announceRoom()
		w.mu.Unlock()
		if err := w.write(batch.B); err != nil {
			w.abort(err)
		}
		batch.Release()
		w.mu.Lock()
	}
	w.writing = false
	ended := w.err != nil
	w.mu.Unlock()
	if ended {
		_ = w.conn.Close() // nobody is left to tell
		close(w.done)
	}
}

func (w *Writer) write(b []byte) error {
	for len(b) > 0 {
		if w.stall > 0 {
			_ = w.conn.SetWriteDeadline(time.Now().Add(w.stall)) // the write reports a dead connection
		}
		n, err := w.conn.Write(b[:min(len(b), writeSize)])
		if err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}
