// Package upstream sends requests to groups of servers over pooled connections.
package upstream

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A DialFunc connects to a server, on the worker that ctx carries.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Pools owns the idle connections to every server of the active Set, and the goroutine that
// expires them.
type Pools struct {
	dial     DialFunc
	logger   *slog.Logger
	failures atomic.Uint64

	stop    context.CancelFunc
	sweeper sync.WaitGroup

	mu     sync.Mutex
	active map[identity]*server // replaced, never changed
}

// NewPools returns pools with no active set. The caller must close them.
func NewPools(dial DialFunc, logger *slog.Logger) *Pools {
	ctx, stop := context.WithCancel(context.Background())
	p := &Pools{dial: dial, logger: logger, stop: stop}
	p.sweeper.Go(func() { p.sweepUntil(ctx.Done()) })
	return p
}

// Activate keeps the connections to the set's servers and retires all others: idle ones close now,
// and busy ones when their exchange is over.
func (p *Pools) Activate(set *Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, old := range p.active {
		if set.servers[id] != old {
			old.idle.retire()
		}
	}
	for _, server := range set.servers {
		server.idle.retired.Store(false)
	}
	p.active = set.servers
}

// Failures returns how often a server could not be reached or broke off an exchange.
func (p *Pools) Failures() uint64 { return p.failures.Load() }

// Close retires every connection.
func (p *Pools) Close() {
	p.stop()
	p.sweeper.Wait()
	p.Activate(&Set{})
}

func (p *Pools) activeServers() map[identity]*server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.active
}

func (p *Pools) sweepUntil(done <-chan struct{}) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			for _, server := range p.activeServers() {
				server.idle.sweep()
			}
		}
	}
}
