// Package stream names what protocols need from a connection beyond net.Conn, and supplies it for
// connections that lack it.
package stream

import (
	"context"
	"io"
	"net"

	"github.com/cutwater/cutwater/internal/buffer"
)

// Conn is a net.Conn with every optional method.
type Conn interface {
	net.Conn
	ReadWaiter
	PeerWatcher
	Flusher
	Aborter
	CloseWriter
	Contexter
	Holder
	io.ReaderFrom
}

// A ReadWaiter lets its reader idle without holding a buffer.
type ReadWaiter interface {
	// WaitReadable waits, under the read deadline, until Read has a byte to return. At the end of
	// input it returns the error that Read would.
	WaitReadable() error
	// Readable reports whether input, its end or a failure is known to have arrived. It never waits.
	Readable() bool
}

// A Parker lets its reader idle without a goroutine. It is no part of Conn.
type Parker interface {
	// Park has f run once, on another goroutine, when WaitReadable may have stopped waiting. It reports
	// false, and drops f, if the reader should go on and read instead.
	Park(f func()) bool
}

// Park parks r if that, or the connection beneath it, can be parked.
func Park(r io.Reader, f func()) bool {
	parker, ok := Bare(r).(Parker)
	return ok && parker.Park(f)
}

// A Lender reads and writes by passing buffers, and so copies nothing. It is no part of Conn.
type Lender interface {
	// ReadBuffer waits as Read does. The caller then owns the buffer, of which unread is a part.
	ReadBuffer() (b *buffer.Buffer, unread []byte, err error)
	// WriteBuffer writes the buffer's bytes as Write does, and owns it from then on.
	WriteBuffer(b *buffer.Buffer) error
}

// A PeerWatcher tells of the peer's departure while nobody is reading.
type PeerWatcher interface {
	// OnPeerGone replaces the function that is called when the peer stops sending (reset is false)
	// and when the connection breaks (reset is true); each happens once at most. If the peer has gone
	// already, it is called at once. It runs on any goroutine and must not block, but may set
	// deadlines on, close or abort any connection.
	OnPeerGone(func(reset bool))
}

// A Flusher accepts writes before it sends them.
type Flusher interface {
	// Flush waits, under the write deadline, until the kernel has all that was written. Writes are
	// sent without it; call it only to learn the outcome.
	Flush() error
}

// An Aborter can end in a way that the peer cannot take for a clean close.
type Aborter interface {
	// Abort discards unsent bytes, resets the connection and closes it. It never blocks.
	Abort() error
}

// A CloseWriter can end its sending direction alone.
type CloseWriter interface {
	// CloseWrite sends what was written, then the end of input.
	CloseWrite() error
}

// A Contexter belongs to a worker.
type Contexter interface {
	// Context names the connection's worker, so that dialing with it stays there. Closing the
	// connection does not cancel it.
	Context() context.Context
}

// A Holder can say how much memory it keeps.
type Holder interface {
	// Held is an estimate in bytes, or zero if there is none. Any goroutine may call it.
	Held() int
}
