package http1

import (
	"log/slog"
	"net"
	"runtime/debug"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/serving"
	"github.com/cutwater/cutwater/protocols/message"
)

// A Server serves HTTP/1.0 and HTTP/1.1. Set its fields before it serves; its methods may be called
// from any goroutine at any time.
type Server struct {
	Handler message.Handler
	// Refused, if set, is told of each request whose head or body was malformed, too large or too
	// slow. It runs on the connection's goroutine, and must not keep or change its arguments.
	Refused func(*message.Peer, *message.Refusal)
	// PriorKnowledge, if set, serves each connection that opens with HTTP/2's preface, which it
	// gets unread.
	PriorKnowledge func(net.Conn) error

	state serving.State[*serverConn]
}

// SetTimeouts replaces all the timeouts, for the waits that start from now on.
func (s *Server) SetTimeouts(timeouts message.Timeouts) { s.state.SetTimeouts(timeouts) }

// SetMaxRequestLine bounds the request lines that start from now on. Zero stands for the default, 8 KiB.
// The fields have a bound of their own.
func (s *Server) SetMaxRequestLine(size int) { s.state.SetMaxLine(size) }

// Serve gives each of the listener's connections a goroutine, and returns the error that ends
// accepting. Connections outlive it. A handler's panic ends one connection and goes to slog's default.
func (s *Server) Serve(listener net.Listener) error {
	return stream.AcceptEach(listener, func(conn net.Conn) { go s.serveAndRecover(conn) })
}

func (s *Server) serveAndRecover(conn net.Conn) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("an HTTP handler panicked", "client", conn.RemoteAddr(), "panic", value, "stack", string(debug.Stack()))
		}
	}()
	_ = s.ServeConn(conn) // one client's fault is of no concern to the listener
}

// ServeConn serves conn until it ends, and closes it. It returns nil if the connection ended between
// requests, a *message.Refusal if a request was refused, and otherwise what broke the exchange. If
// the handler panics, the connection is aborted and the panic goes on.
func (s *Server) ServeConn(conn net.Conn) error {
	ended := make(chan error, 1)
	newServerConn(s, conn, func(cause error) { ended <- cause }).serve()
	return <-ended // a detached connection outlasts serve
}

// Start is ServeConn that keeps no goroutine while the connection idles, if conn is the engine's or TLS
// over that. It may return early, and calls ended with the outcome, after a panic too. Later requests run
// on the engine's goroutines.
func (s *Server) Start(conn net.Conn, ended func(error)) {
	c := newServerConn(s, conn, ended)
	c.resume = c.serve
	c.serve()
}

// Drain makes every later reply the last on its connection, and say so. Idle connections stay until
// then or until their timeout, so no request is lost.
func (s *Server) Drain() { s.state.Draining.Store(true) }

// CloseIdle drains, and closes connections that are idle now or become so. It does not wait for them.
func (s *Server) CloseIdle() {
	s.Drain()
	s.state.ClosingIdle.Store(true)
	s.state.Each((*serverConn).wakeIfIdle)
}
