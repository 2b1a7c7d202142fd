// Package serving holds the state that the servers of both versions of HTTP keep alike.
package serving

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// DefaultTimeouts hold until others are set.
var DefaultTimeouts = message.Timeouts{Header: 10 * time.Second, Idle: 75 * time.Second, Stall: time.Minute}

// State is a server's timeouts and open connections. The zero value is ready for any goroutine.
type State[Conn comparable] struct {
	Draining, ClosingIdle atomic.Bool

	timeouts atomic.Pointer[message.Timeouts]
	mu       sync.Mutex
	conns    map[Conn]struct{}
}

// SetTimeouts replaces all the timeouts.
func (s *State[Conn]) SetTimeouts(timeouts message.Timeouts) { s.timeouts.Store(&timeouts) }

// Timeouts returns those in force, which nobody may change.
func (s *State[Conn]) Timeouts() *message.Timeouts {
	if timeouts := s.timeouts.Load(); timeouts != nil {
		return timeouts
	}
	return &DefaultTimeouts
}

// Add notes an open connection.
func (s *State[Conn]) Add(c Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[Conn]struct{}{}
	}
	s.conns[c] = struct{}{}
}

// Remove forgets a connection, if it is known.
func (s *State[Conn]) Remove(c Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Each calls visit with every open connection, while none can be added or removed.
func (s *State[Conn]) Each(visit func(Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}
