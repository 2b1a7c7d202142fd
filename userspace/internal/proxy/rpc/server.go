package rpc

import (
	"net"
	"sync"
)

// A Server holds the sessions of one address, which outlive a reload. The zero value serves nobody.
type Server struct {
	mu       sync.Mutex
	listener *Listener
	sessions map[*session]struct{}
}

// Switch makes every later call follow the listener's routes, on old connections too. With nil, each
// connection takes no more calls, and closes once its open ones are answered.
func (s *Server) Switch(listener *Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = listener
	for each := range s.sessions {
		if listener == nil {
			each.closeWhenIdle()
		} else {
			each.listener.Store(listener)
		}
	}
}

// ServeConn serves a client until its connection has ended and is closed.
func (s *Server) ServeConn(conn net.Conn) {
	joined := s.join(conn)
	if joined == nil {
		conn.Close()
		return
	}
	defer s.leave(joined)
	joined.serve()
}

func (s *Server) join(conn net.Conn) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener == nil {
		return nil
	}
	if s.sessions == nil {
		s.sessions = map[*session]struct{}{}
	}
	joined := newSession(conn, s.listener)
	s.sessions[joined] = struct{}{}
	return joined
}

func (s *Server) leave(joined *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, joined)
}
