package message

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
)

// A Version is a version of HTTP.
type Version uint8

// The versions of HTTP.
const (
	HTTP11 Version = iota
	HTTP10
	HTTP2
)

// String returns the version as a request line spells it.
func (v Version) String() string {
	switch v {
	case HTTP10:
		return "HTTP/1.0"
	case HTTP2:
		return "HTTP/2.0"
	default:
		return "HTTP/1.1"
	}
}

// A Request is what a server received or what a client is to send. A proxy edits the first and
// sends it on as the second.
type Request struct {
	Method string
	// Target is the path and query as received; "*" for OPTIONS, and host:port for CONNECT.
	Target []byte
	// Host is the authority as received, with its port.
	Host    []byte
	Version Version
	// Header holds end-to-end fields only. Host, framing and hop-by-hop fields belong to the protocol.
	Header Header
	// Upgrade names the protocols that the client wants to switch to.
	Upgrade []byte
	// AcceptsTrailers is the client's "TE: trailers".
	AcceptsTrailers bool
	// ExpectsContinue is the client's "Expect: 100-continue". A server sends the 100 when the body is
	// first read, and a client waits briefly for it before reading the body.
	ExpectsContinue bool
	// Length is the body's size or UnknownLength.
	Length int64
	// Body is nil if the request has none.
	Body Body
	// Peer is set by servers.
	Peer *Peer

	stallTimeout atomic.Int64 // a time.Duration
	lastProgress atomic.Int64 // a clock.Instant
	held         atomic.Int64
	descriptors  atomic.Int32
	carrier      atomic.Pointer[stream.Conn]

	mu            sync.Mutex
	cause         error
	onCancel      func()
	queueing      queueing
	context       context.Context
	cancelContext context.CancelCauseFunc
}

// Cancel says that nobody wants the answer any more. The first cause stays. Any goroutine may call it.
func (r *Request) Cancel(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cause != nil {
		return
	}
	r.cause = cause
	if r.onCancel != nil {
		r.onCancel()
	}
	if r.cancelContext != nil {
		r.cancelContext(cause)
	}
}

// Err returns why the request was cancelled, or nil.
func (r *Request) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cause
}

// OnCancel is the way to follow cancellation without allocating. It replaces the one function that
// Cancel calls, and calls it at once if that has happened. The function must neither block nor use
// the request. Once OnCancel returns, the function that it replaced is not running.
func (r *Request) OnCancel(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onCancel = f
	if r.cause != nil && f != nil {
		f()
	}
}

// Context returns a context that ends when the request is cancelled or over. The first call allocates.
func (r *Request) Context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.context == nil {
		parent := context.Background()
		if r.Peer != nil && r.Peer.Context != nil {
			parent = r.Peer.Context
		}
		r.context, r.cancelContext = context.WithCancelCause(parent)
		if r.cause != nil {
			r.cancelContext(r.cause)
		}
	}
	return r.context
}

// SetStallTimeout sets how long both bodies of the exchange may be silent, on every connection that
// it crosses. Zero means for ever.
func (r *Request) SetStallTimeout(timeout time.Duration) { r.stallTimeout.Store(int64(timeout)) }

// StallTimeout returns what SetStallTimeout has set.
func (r *Request) StallTimeout() time.Duration { return time.Duration(r.stallTimeout.Load()) }

// NoteProgress tells the stall timeout that bytes of either body have moved.
func (r *Request) NoteProgress() { r.lastProgress.Store(int64(clock.Now())) }

// StallDeadline returns when the exchange will have stalled unless it makes progress, or the zero
// time for never. A reader that meets it asks again, since the other direction may have moved.
func (r *Request) StallDeadline() time.Time {
	return clock.Instant(r.lastProgress.Load()).Deadline(r.StallTimeout())
}

// Reset ends the request's context, empties it and keeps its memory. Nothing else may be using it.
func (r *Request) Reset() {
	if r.cancelContext != nil {
		r.cancelContext(context.Canceled)
	}
	r.Header.Reset()
	*r = Request{Header: r.Header}
}
