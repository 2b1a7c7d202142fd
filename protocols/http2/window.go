package http2

import (
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// A stream's window starts small, since a hundred of them may never be read. It grows while its reader
// keeps up with a fast sender, by what the request can borrow from its client's connection.

// windowSizes are the first and the largest size of the windows that one side gives to streams.
type windowSizes struct {
	first, largest int
	// covered is how many first windows the connection's has room for. It grows as they do, so only
	// that many streams that are stuck can hold up another.
	covered int
	purpose message.Purpose
}

var (
	// A client may send this much before it has our settings, so an upload cannot start with less.
	uploadWindows = windowSizes{first: 64 << 10, largest: 512 << 10, covered: 16, purpose: message.UploadWindows}
	// A server is usually near, so a small start costs little time.
	replyWindows = windowSizes{first: 32 << 10, largest: 256 << 10, covered: maxStreams + 1, purpose: message.ReplyWindows}
)

func (s *windowSizes) ofConnection() int { return s.covered * s.first }

const (
	// scarceWindow is what a stream's window shrinks to while memory is short.
	scarceWindow = maxFrameSize
	// growth is the factor by which a window grows in one round trip.
	growth = 8
	// briskTime is longer than any round trip. A sender that takes longer to use half of its window is
	// not waiting for it.
	briskTime = 2 * time.Second
	// windowStep is how much of a connection's window must have been read to be worth a WINDOW_UPDATE.
	windowStep = 64 << 10
)

// An inflow is a window that we have given the peer.
type inflow struct {
	left int // what the peer may still send
	owed int // what has been read, and not yet given back
}

func (w *inflow) take(n int) bool {
	w.left -= n
	return w.left >= 0
}

// due reports whether what is owed has reached the step, or is more than the peer has left.
func (w *inflow) due(step int) bool { return w.owed >= step || w.owed > max(w.left, 0) }

// settle gives back what is owed to a stream, or to the connection if id is zero.
func (c *conn) settle(w *inflow, id uint32) {
	if w.owed > 0 {
		_ = c.framer.WriteWindowUpdate(id, uint32(w.owed))
		w.left, w.owed = w.left+w.owed, 0
	}
}

// credit gives n bytes back to the connection's window, or withholds them if n is negative.
func (c *conn) credit(n int) {
	if c.inflow.owed += n; c.inflow.due(windowStep) {
		c.settle(&c.inflow, 0)
	}
}

// A streamWindow is the inflow of one stream. Its size is what is left, owed and unread together.
type streamWindow struct {
	inflow
	size  int
	read  int       // in this round, which lasts until half of the size has been
	since time.Time // the start of the round; zero until something is read
	mark  int64     // the connection's count of data then
}

// consumed lets the peer send n more bytes, or as many as suit the window's new size.
func (f *flow) consumed(n int) {
	f.conn.credit(n)
	w := &f.window
	w.owed += n
	if n == 0 || f.received || f.err != nil || f.expected >= 0 && f.expected < int64(w.left) {
		return // the rest needs no more room
	}
	size := f.suitableSize(n)
	if size < w.size {
		size = max(size, w.size-w.owed) // what has been given cannot be taken back
	}
	grown := size > w.size
	if f.resize(size); grown || w.due(max(w.size/4, maxFrameSize)) {
		f.conn.settle(&w.inflow, f.id)
	}
}

// suitableSize counts n more bytes as read.
func (f *flow) suitableSize(n int) int {
	w, sizes := &f.window, f.conn.windows
	if buffer.Scarce() {
		return scarceWindow
	}
	if w.since.IsZero() {
		w.since, w.mark = time.Now(), f.conn.arrived-int64(n)
	}
	// A larger window would only lengthen the queue of a reader that is behind.
	if w.read += n; w.read < w.size/2 || len(f.chunks) > 0 {
		return max(w.size, sizes.first)
	}
	brisk := time.Since(w.since) < briskTime
	// Among many busy streams it is the connection's window that sets the pace.
	crowded := f.conn.arrived-w.mark > int64(w.read*sizes.covered)
	w.read, w.since, w.mark = 0, time.Now(), f.conn.arrived
	if brisk && !crowded {
		return min(max(growth*w.size, sizes.first), sizes.largest)
	}
	return max(w.size/2, sizes.first)
}

// repayWindow is for a stream that will queue no more.
func (f *flow) repayWindow() {
	if first := f.conn.windows.first; f.window.size > first {
		f.resize(first)
	}
}

// resize borrows or repays what lies beyond the first size. A window grows less if less is to be had.
func (f *flow) resize(size int) {
	w, sizes := &f.window, f.conn.windows
	borrowed := max(w.size-sizes.first, 0)
	more := max(size-sizes.first, 0) - borrowed
	for more > 0 && !f.request.Borrow(sizes.purpose, more) {
		if more /= 2; more < maxFrameSize {
			more = 0
		}
		size = sizes.first + borrowed + more
	}
	if more < 0 {
		f.request.Repay(sizes.purpose, -more)
	}
	f.conn.credit(more)
	w.owed, w.size = w.owed+size-w.size, size
}
