package upstream

import (
	"slices"
	"sync"

	"github.com/cutwater/cutwater/protocols/http1"
)

// maxIdle is how many idle connections each worker keeps to each server.
const maxIdle = 1024

// A connection speaks HTTP/1.1, and belongs to its stack or to its one exchange.
type connection struct {
	*http1.ClientConn
	exchange exchange
	server   *server
	home     *idleStack // nil if it serves one request only
	age      age        // guarded by home.mu while it idles
}

func (c *connection) begin() *exchange {
	c.exchange.carrier = c
	return &c.exchange
}

func (c *connection) release(clean bool) {
	if !clean || c.home == nil || !c.Reusable() || !c.home.put(c) {
		c.Close()
	}
}

// An idleStack is last in, first out: the warmest connection works, and the surplus expires.
type idleStack struct {
	mu          sync.Mutex
	connections []*connection
	_           [32]byte // fills the cache line, which no other worker then shares
}

// take returns a connection that is still open as far as is known, or nil.
func (s *idleStack) take() *connection {
	for {
		c := s.pop()
		if c == nil || c.Reusable() {
			return c
		}
		c.Close()
	}
}

func (s *idleStack) pop() *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	top := len(s.connections) - 1
	if top < 0 {
		return nil
	}
	c := s.connections[top]
	s.connections[top], s.connections = nil, s.connections[:top]
	return c
}

// put reports whether the stack took the connection.
func (s *idleStack) put(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.age.used = c.server.sweeps.Load()
	if len(s.connections) == maxIdle || c.server.outlived(c.age) {
		return false
	}
	s.connections = append(s.connections, c)
	return true
}

// prune closes the connections that have had their time, or that the server has closed.
func (s *idleStack) prune() {
	var unwanted []*connection
	s.mu.Lock()
	s.connections = slices.DeleteFunc(s.connections, func(c *connection) bool {
		if !c.server.outlived(c.age) && c.Reusable() {
			return false
		}
		unwanted = append(unwanted, c)
		return true
	})
	s.mu.Unlock()
	for _, c := range unwanted {
		c.Close()
	}
}
