package http2

import (
	"log/slog"
	"net"
	"runtime/debug"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/serving"
	"github.com/cutwater/cutwater/protocols/message"
)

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

	state serving.State[*serverConn]
}

// SetTimeouts replaces all the timeouts, for the waits that start from now on.
func (s *Server) SetTimeouts(timeouts message.Timeouts) { s.state.SetTimeouts(timeouts) }

// SetMaxPath bounds the paths of the requests that arrive from now on. Zero stands for the default, 8 KiB.
// The fields have a bound of their own, and a whole header block has 256 KiB.
func (s *Server) SetMaxPath(size int) { s.state.SetMaxLine(size) }

// Serve gives each of the listener's connections a goroutine, and returns the error that ends
// accepting. Connections outlive it.
func (s *Server) Serve(listener net.Listener) error {
	return stream.AcceptEach(listener, func(conn net.Conn) {
		go func() { _ = s.ServeConn(conn) }() // one client's fault is of no concern to the listener
	})
}

// ServeConn serves conn from the client's preface on, closes it, and waits for its handlers. It returns
// nil if either side ended the connection in good order, and otherwise what broke it.
func (s *Server) ServeConn(conn net.Conn) error {
	c := newServerConn(s, conn)
	s.state.Add(c)
	defer s.state.Remove(c)
	return c.serve()
}

// Drain tells every client, now and from now on, to open no more streams. Requests that are already on
// their way are served, and each connection closes after its last. Drain does not wait for that.
func (s *Server) Drain() {
	s.state.Draining.Store(true)
	s.state.Each((*serverConn).lockAndReview)
}

// CloseIdle drains, and closes connections that are idle now or become so, without waiting for their
// clients to answer. A request that crosses the GOAWAY is not served, and its client can tell.
func (s *Server) CloseIdle() {
	s.state.ClosingIdle.Store(true)
	s.Drain()
}

func (s *Server) reportPanic(peer *message.Peer, value any) {
	if s.Panicked != nil {
		s.Panicked(value)
		return
	}
	slog.Error("an HTTP handler panicked", "client", peer.Remote, "panic", value, "stack", string(debug.Stack()))
}
