package upstream

import (
	"container/list"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/message"
)

// streamExchanges are for the streams of pooled connections. An HTTP/1.1 connection has its exchange in it.
var streamExchanges = sync.Pool{New: func() any { return new(exchange) }}

// A sharedConn speaks HTTP/2. It is closed by whoever finds it unwanted while it has no users.
type sharedConn struct {
	*http2.ClientConn
	server *server
	home   *sharedPool // nil if it serves one request only
	// doubted says that the path may be dead, with nobody to say so, as after a request that timed out.
	doubted atomic.Bool

	// home.mu guards these.
	users     int
	age       age
	idleSince time.Duration // when it last had a user
}

func (c *sharedConn) release(bool) {
	if c.home == nil {
		c.Close()
		return
	}
	c.home.mu.Lock()
	if c.users--; c.users == 0 {
		c.idleSince = c.server.pools.now()
	}
	c.home.seatRiders()
	unwanted := c.unwanted()
	c.home.mu.Unlock()
	if unwanted {
		c.home.prune()
	}
}

// learnFrom notes what a failed round trip says of the connection, and of its server.
func (c *sharedConn) learnFrom(err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.doubted.Store(true)
	}
	c.server.fallsBack(c.ClientConn)
}

// fallsBack reports whether the server has asked for HTTP/1.1 on this connection, and gets it from now on.
func (s *server) fallsBack(client *http2.ClientConn) bool {
	if !client.WantsHTTP1() || s.speaksOnlyHTTP2() {
		return false
	}
	if !s.requiresHTTP1.Swap(true) {
		s.pools.logger.Info("upstream server requires HTTP/1.1", "address", s.address)
	}
	return true
}

// spent reports whether the connection should get no more requests.
func (c *sharedConn) spent() bool {
	s := c.server
	return c.doubted.Load() || s.outlived(c.age) || c.users == 0 && s.pools.now()-c.idleSince >= s.idleTimeout
}

func (c *sharedConn) unwanted() bool { return c.users == 0 && (c.spent() || !c.Alive()) }

// A sharedPool is one worker's HTTP/2 connections to one server. The oldest is filled first, so the
// surplus expires.
type sharedPool struct {
	mu          sync.Mutex
	connections []*sharedConn
	openings    int       // requests that are opening one more
	streams     int       // what the latest connection allowed; zero before the first
	riders      list.List // the oldest first
}

// take reserves a stream, or returns nil if no connection has room. A server may close an idle
// connection with no GOAWAY, so a request that cannot be repeated ends those that have rested. gRPC
// servers do send one, and their calls are all POSTs.
func (p *sharedPool) take(r *message.Request) *exchange {
	p.mu.Lock()
	doubted := !isRepeatable(r) && !isGRPC(r) && p.doubtRested()
	x := p.reserve()
	p.mu.Unlock()
	if doubted {
		p.prune()
	}
	return x
}

// doubtRested reports whether it found any. It needs the lock.
func (p *sharedPool) doubtRested() (found bool) {
	for _, c := range p.connections {
		if c.users == 0 && c.server.pools.now()-c.idleSince >= briefRest {
			c.doubted.Store(true)
			found = true
		}
	}
	return found
}

func (p *sharedPool) reserve() *exchange {
	for _, c := range p.connections {
		if !c.spent() && c.Reserve() {
			c.users++
			x := streamExchanges.Get().(*exchange)
			x.carrier, x.recycled = c, true
			return x
		}
	}
	return nil
}

func (p *sharedPool) add(c *sharedConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.home = p
	p.connections, p.streams = append(p.connections, c), c.MaxStreams()
}

func (p *sharedPool) closeIdle() {
	p.mu.Lock()
	for _, c := range p.connections {
		if c.users == 0 {
			c.doubted.Store(true)
		}
	}
	p.mu.Unlock()
	p.prune()
}

// prune closes the unused connections that have had their time, or that the server has ended.
func (p *sharedPool) prune() {
	var unwanted []*sharedConn
	p.mu.Lock()
	p.connections = slices.DeleteFunc(p.connections, func(c *sharedConn) bool {
		if !c.unwanted() {
			return false
		}
		unwanted = append(unwanted, c)
		return true
	})
	p.mu.Unlock()
	for _, c := range unwanted {
		c.Close()
	}
}
