// Package serving holds the state that the servers of both versions of HTTP keep alike.
package serving

import (
	"cmp"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/shard"
	"github.com/cutwater/cutwater/protocols/message"
)

// DefaultTimeouts hold until others are set.
var DefaultTimeouts = message.Timeouts{Header: 10 * time.Second, Idle: 75 * time.Second, Stall: time.Minute}

// DefaultMaxLine bounds a request line, or the path of HTTP/2, until another bound is set.
const DefaultMaxLine = 8 << 10

// State is a server's limits and open connections. The zero value is ready for any goroutine.
type State[Conn comparable] struct {
	Draining, ClosingIdle atomic.Bool

	timeouts atomic.Pointer[message.Timeouts]
	maxLine  atomic.Int64
	open     shard.Array[set[Conn]]
}

type set[Conn comparable] struct {
	mu    sync.Mutex
	conns map[Conn]struct{}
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

// SetMaxLine replaces the bound on a request line. Zero stands for the default.
func (s *State[Conn]) SetMaxLine(size int) { s.maxLine.Store(int64(size)) }

// MaxLine returns the bound in force.
func (s *State[Conn]) MaxLine() int { return cmp.Or(int(s.maxLine.Load()), DefaultMaxLine) }

// Add notes an open connection.
func (s *State[Conn]) Add(c Conn) {
	set := s.setOf(c)
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.conns == nil {
		set.conns = map[Conn]struct{}{}
	}
	set.conns[c] = struct{}{}
}

// Remove forgets a connection, if it is known.
func (s *State[Conn]) Remove(c Conn) {
	set := s.setOf(c)
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.conns, c)
}

var seed = maphash.MakeSeed()

// setOf does not go by the worker, which can change.
func (s *State[Conn]) setOf(c Conn) *set[Conn] {
	return s.open.Of(int(maphash.Comparable(seed, c) % shard.Count))
}

// Each calls visit with every connection that was added before. Remove waits for a visit of its connection.
func (s *State[Conn]) Each(visit func(Conn)) {
	for set := range s.open.All() {
		set.each(visit)
	}
}

func (s *set[Conn]) each(visit func(Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}
