package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

const defaultMaxSessions = 1024

var errTooManySessions = errors.New("rpc: too many sessions")

// A handler turns a request's body into a response's, which its caller releases.
type handler func(ctx context.Context, body []byte) (*buffer.Buffer, error)

// A Server answers calls with the handlers that Method.Handle gives it. The zero value is ready for use.
// Set its fields before it serves; its methods may be called from any goroutine.
type Server struct {
	// Limits apply to each session, which is one connection.
	Limits Limits
	// MaxSessions bounds the sessions; a further connection is closed at once. A session counts until
	// its last handler has returned. The default is 1,024.
	MaxSessions int

	handlers sync.Map // from uint32 to handler
	running  sync.WaitGroup

	mu        sync.Mutex
	listeners map[*net.Listener]struct{}
	sessions  map[*session]struct{}
	closed    bool
}

func (s *Server) register(method uint32, h handler) {
	if _, taken := s.handlers.LoadOrStore(method, h); taken {
		panic(fmt.Sprintf("rpc: method %d has a handler already", method))
	}
}

// Serve gives each of the listener's connections a goroutine, and returns the error that ends accepting.
// It closes the listener. Sessions outlive it, until Close.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	if !s.addListener(&listener) {
		return net.ErrClosed
	}
	defer s.removeListener(&listener)
	return stream.AcceptEach(listener, func(conn net.Conn) {
		if admitted, err := s.admit(conn); err == nil {
			go func() { _ = s.serve(admitted) }() // one client's fault is of no concern to the listener
		}
	})
}

// ServeConn serves conn until it ends, closes it, and waits for its handlers. It returns nil if the client
// left between frames.
func (s *Server) ServeConn(conn net.Conn) error {
	admitted, err := s.admit(conn)
	if err != nil {
		return err
	}
	return s.serve(admitted)
}

// Close closes the listeners, ends every session and waits for the handlers, so a handler must not call it.
func (s *Server) Close() error {
	s.mu.Lock()
	s.closed = true
	for listener := range s.listeners {
		_ = (*listener).Close() // Serve reports how accepting ended
	}
	for session := range s.sessions {
		session.out.Abort()
	}
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

func (s *Server) addListener(listener *net.Listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if s.listeners == nil {
		s.listeners = map[*net.Listener]struct{}{}
	}
	s.listeners[listener] = struct{}{}
	return true
}

func (s *Server) removeListener(listener *net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, listener)
}

// admit takes a slot for conn, or closes it.
func (s *Server) admit(conn net.Conn) (admitted *session, err error) {
	defer func() {
		if err != nil {
			_ = conn.Close() // the refusal is the error to report
		}
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, net.ErrClosed
	case len(s.sessions) >= positiveOr(s.MaxSessions, defaultMaxSessions):
		return nil, errTooManySessions
	case s.sessions == nil:
		s.sessions = map[*session]struct{}{}
	}
	admitted = newSession(s, stream.From(conn))
	s.sessions[admitted] = struct{}{}
	s.running.Add(1)
	return admitted, nil
}

func (s *Server) serve(admitted *session) error {
	defer s.running.Done()
	err := admitted.serve()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, admitted)
	return err
}
