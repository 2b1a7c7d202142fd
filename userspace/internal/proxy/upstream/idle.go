package upstream

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// maxIdle is how many idle connections each worker keeps to each server.
	maxIdle = 1024
	// briefRest is shorter than any server keeps a connection, so none closes one that has rested for less.
	briefRest = time.Second
	// keepAliveMargin covers the way there and back, and a server that counts in whole seconds.
	keepAliveMargin = time.Second
)

// A connection speaks HTTP/1.1, and belongs to its stack, its pin or its one exchange.
type connection struct {
	*http1.ClientConn
	socket   net.Conn // beneath any TLS
	exchange exchange
	server   *server
	home     *idleStack // nil unless it may serve any client
	pin      *pin       // nil unless it serves one client; with neither, it serves one request
	age      age
	// idleSince is when the last reply's head came. The server counts from its last write, which can be
	// long before a slow client has it all. A pin is too dear to lose, and counts from the reply's end.
	idleSince time.Duration
	// lastHadBody says that the server may not have read all of the last request, though it has answered.
	lastHadBody bool
}

func (c *connection) begin() *exchange {
	c.exchange.carrier = c
	return &c.exchange
}

func (c *connection) release(clean bool) {
	if c.pin != nil {
		c.idleSince = c.server.pools.now()
		c.pin.release(clean && c.Reusable())
	} else if !clean || c.home == nil || !c.Reusable() || !c.home.put(c) {
		c.Close()
	}
}

func (c *connection) rested() time.Duration { return c.server.pools.now() - c.idleSince }

// maxRest is the idle timeout, or less if the server has said that it closes sooner.
func (c *connection) maxRest() time.Duration {
	if timeout, given := c.KeepAliveTimeout(); given {
		return min(c.server.idleTimeout, timeout-min(keepAliveMargin, timeout/2))
	}
	return c.server.idleTimeout
}

// An idleStack is last in, first out: the warmest connection works, and the surplus expires.
type idleStack struct {
	mu          sync.Mutex
	connections []*connection
}

// take returns a connection that is still open as far as is known, or nil. A server may close one
// just as it is used, so a request that cannot be repeated gets only one that has barely rested.
func (s *idleStack) take(r *message.Request) *connection {
	for {
		c := s.pop()
		if c == nil {
			return nil
		}
		rested := c.rested()
		if rested >= briefRest && !isRepeatable(r) {
			c.Close() // the new one takes its place; the others have lain here longer still
			return nil
		}
		if rested < c.maxRest() && c.Reusable() {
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
	if len(s.connections) == maxIdle || c.server.outlived(c.age) {
		return false
	}
	if s.connections == nil { // a smaller array would share its cache line
		s.connections = make([]*connection, 0, 16)
	}
	s.connections = append(s.connections, c)
	return true
}

// prune closes the connections that have had their time, or that the server has closed.
func (s *idleStack) prune() {
	var unwanted []*connection
	s.mu.Lock()
	s.connections = slices.DeleteFunc(s.connections, func(c *connection) bool {
		if !c.server.outlived(c.age) && c.rested() < c.maxRest() && c.Reusable() {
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
