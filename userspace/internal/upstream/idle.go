package upstream

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxIdle is how many idle connections each worker keeps to each server.
	maxIdle = 1024
	// An idle connection's age is counted in sweeps, so that a request need not read the clock.
	sweepInterval = 5 * time.Second
	maxIdleSweeps = int(time.Minute / sweepInterval)
)

// An idlePool holds the idle connections to one server, in a stack for each worker.
type idlePool struct {
	retired atomic.Bool
	growing sync.Mutex
	stacks  atomic.Pointer[[]*idleStack] // only ever appended to
}

func (p *idlePool) all() []*idleStack {
	if stacks := p.stacks.Load(); stacks != nil {
		return *stacks
	}
	return nil
}

// of returns a worker's stack.
func (p *idlePool) of(worker int) *idleStack {
	if stacks := p.all(); worker < len(stacks) {
		return stacks[worker]
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	grown := p.all()
	for len(grown) <= worker {
		grown = append(grown, &idleStack{pool: p})
	}
	p.stacks.Store(&grown)
	return grown[worker]
}

// sweep closes the connections that have idled too long, or that the server has closed.
func (p *idlePool) sweep() {
	p.closeIf(func(c *connection) bool {
		c.idleSweeps++
		return c.idleSweeps >= maxIdleSweeps || !c.client.Reusable()
	})
}

// retire closes every idle connection, and turns away those that come back later.
func (p *idlePool) retire() {
	p.retired.Store(true)
	p.closeIf(func(*connection) bool { return true })
}

func (p *idlePool) closeIf(unwanted func(*connection) bool) {
	for _, stack := range p.all() {
		for _, c := range stack.remove(unwanted) {
			c.client.Close()
		}
	}
}

// An idleStack is last in, first out: the warmest connection works, and the surplus expires.
type idleStack struct {
	pool        *idlePool
	mu          sync.Mutex
	connections []*connection
	_           [24]byte // fills the cache line, which no other worker then shares
}

// take returns a connection that is still open as far as is known, or nil.
func (s *idleStack) take() *connection {
	for {
		c := s.pop()
		if c == nil || c.client.Reusable() {
			return c
		}
		c.client.Close()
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
	if len(s.connections) == maxIdle || s.pool.retired.Load() {
		return false
	}
	c.idleSweeps = 0
	s.connections = append(s.connections, c)
	return true
}

func (s *idleStack) remove(unwanted func(*connection) bool) (removed []*connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections = slices.DeleteFunc(s.connections, func(c *connection) bool {
		if !unwanted(c) {
			return false
		}
		removed = append(removed, c)
		return true
	})
	return removed
}
