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

// A serialConn carries one request at a time, in HTTP/1.1 or FastCGI.
type serialConn interface {
	message.RoundTripper
	Reusable() bool
	Close() error
}

// A connection belongs to its stack, its pin or its one exchange.
type connection struct {
	serialConn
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

// adopt returns the first exchange of a new connection.
func (s *server) adopt(client serialConn, socket net.Conn, worker int, pooled bool, born age) *exchange {
	c := &connection{serialConn: client, socket: socket, server: s, age: born}
	if pooled {
		c.home = s.idle.of(worker)
	}
	return c.begin()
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
	client, isHTTP := c.serialConn.(*http1.ClientConn)
	if !isHTTP {
		return c.server.idleTimeout
	}
	if timeout, given := client.KeepAliveTimeout(); given {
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
	c.server.countIdle(-1)
	return c
}

// put reports whether the stack took the connection.
func (s *idleStack) put(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.connections) == maxIdle || c.server.outlived(c.age) {
		return false
	}
	if c.server.countIdle(1) > maxAliasedIdle && len(s.connections) >= leastAliasedIdle {
		c.server.countIdle(-1)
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
		c.server.countIdle(-1)
		c.Close()
	}
}
