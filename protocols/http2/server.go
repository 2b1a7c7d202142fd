package http2

import (
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// acceptPause is the rest that Serve takes when the process is out of descriptors.
const acceptPause = 50 * time.Millisecond

// Timeouts bound how long a server waits for a client. Zero means for ever.
type Timeouts struct {
	// Header is the total for the connection's preface, and for each header block. The default is 10
	// seconds.
	Header time.Duration
	// Idle is how long a connection may have no request. Pings do not count. The default is 75 seconds.
	Idle time.Duration
	// Stall is how long both bodies of a stream may be silent, unless the handler sets another time on
	// the request, and how long the connection may refuse a write. The default is 60 seconds.
	Stall time.Duration
}

var defaultTimeouts = Timeouts{Header: 10 * time.Second, Idle: 75 * time.Second, Stall: time.Minute}

// A Server serves HTTP/2 on connections that have agreed on it, by ALPN or by prior knowledge. Set its
// fields before it serves; its methods may be called from any goroutine at any time. The functions run
// concurrently, and must not keep or change their arguments.
type Server struct {
	Handler message.Handler
	// Refused, if set, is told of each request whose head or body was malformed, too large or too slow.
	Refused func(*message.Peer, *message.Refusal)
	// Abused, if set, is told once of a connection that is ended for its client's fault. The kinds are
	// http2_resets, http2_pings, http2_settings, http2_empty_frames, http2_continuations,
	// http2_protocol and slow_headers.
	Abused func(peer *message.Peer, kind string)
	// Panicked is given the value of a handler's panic, on the stack that panicked. If it is nil, the
	// panic goes to slog's default. Either way only that stream is reset.
	Panicked func(any)

	timeouts    atomic.Pointer[Timeouts]
	draining    atomic.Bool
	closingIdle atomic.Bool

	mu    sync.Mutex
	conns map[*serverConn]struct{}
}

// SetTimeouts replaces all the timeouts, for the waits that start from now on.
func (s *Server) SetTimeouts(timeouts Timeouts) { s.timeouts.Store(&timeouts) }

func (s *Server) currentTimeouts() *Timeouts {
	if timeouts := s.timeouts.Load(); timeouts != nil {
		return timeouts
	}
	return &defaultTimeouts
}

// Serve gives each of the listener's connections a goroutine, and returns the error that ends
// accepting. Connections outlive it.
func (s *Server) Serve(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go func() { _ = s.ServeConn(conn) }() // one client's fault is of no concern to the listener
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(acceptPause)
		default:
			return err
		}
	}
}

// ServeConn serves conn from the client's preface on, closes it, and waits for its handlers. It returns
// nil if either side ended the connection in good order, and otherwise what broke it.
func (s *Server) ServeConn(conn net.Conn) error {
	c := newServerConn(s, conn)
	s.add(c)
	defer s.remove(c)
	return c.serve()
}

func (s *Server) add(c *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[*serverConn]struct{}{}
	}
	s.conns[c] = struct{}{}
}

func (s *Server) remove(c *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Drain tells every client, now and from now on, to open no more streams. Requests that are already on
// their way are served, and each connection closes after its last. Drain does not wait for that.
func (s *Server) Drain() {
	s.draining.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.lockAndReview()
	}
}

// CloseIdle drains, and closes connections that are idle now or become so, without waiting for their
// clients to answer. A request that crosses the GOAWAY is not served, and its client can tell.
func (s *Server) CloseIdle() {
	s.closingIdle.Store(true)
	s.Drain()
}

func (s *Server) reportPanic(peer *message.Peer, value any) {
	if s.Panicked != nil {
		s.Panicked(value)
		return
	}
	slog.Error("an HTTP handler panicked", "client", peer.Remote, "panic", value, "stack", string(debug.Stack()))
}
