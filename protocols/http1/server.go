package http1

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
	// Header is the total for a request's head: from its first byte or, for the first request, from
	// the start of the connection. The default is 10 seconds.
	Header time.Duration
	// Idle is the wait for the next request. The default is 75 seconds.
	Idle time.Duration
	// Stall is how long both bodies may be silent, unless the handler sets another time on the
	// request. The default is 60 seconds.
	Stall time.Duration
}

var defaultTimeouts = Timeouts{Header: 10 * time.Second, Idle: 75 * time.Second, Stall: time.Minute}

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
// accepting. Connections outlive it. A handler's panic ends one connection and goes to slog's default.
func (s *Server) Serve(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			go s.serveAndRecover(conn)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(acceptPause)
		default:
			return err
		}
	}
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

// Drain makes every later reply the last on its connection, and say so. Idle connections stay until
// then or until their timeout, so no request is lost.
func (s *Server) Drain() { s.draining.Store(true) }

// CloseIdle drains, and closes connections that are idle now or become so. It does not wait for them.
func (s *Server) CloseIdle() {
	s.Drain()
	s.closingIdle.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.wakeIfIdle()
	}
}
