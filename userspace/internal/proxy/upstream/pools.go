// Package upstream balances requests over groups of servers, on pooled connections, and watches the
// servers' health.
//
// A Group chooses a member, the member's server finds a connection, and an exchange holds both until
// the reply is closed. Groups and members are made anew for each configuration; records and servers last.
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

// Pools owns the connections to every server of the active Set, the goroutine that expires them, and
// a goroutine for each server that is probed.
type Pools struct {
	dial     DialFunc
	logger   *slog.Logger
	failures atomic.Uint64
	now      func() time.Duration // reads a monotonic clock
	pinSets  sync.Map             // its keys are the *pinSet of each client's connection that has one

	running    context.Context
	stop       context.CancelFunc // ends the sweeps, and the retries of RDMA
	background sync.WaitGroup
	active     atomic.Pointer[Set]

	mu      sync.Mutex // one change at a time; guards what follows
	drained map[Name]bool
	probers map[prober]context.CancelFunc
}

// NewPools returns pools with no active set. The caller must close them.
func NewPools(dial DialFunc, logger *slog.Logger) *Pools {
	ctx, stop := context.WithCancel(context.Background())
	start := time.Now()
	p := &Pools{dial: dial, logger: logger, now: func() time.Duration { return time.Since(start) }, running: ctx, stop: stop}
	p.active.Store(&Set{})
	p.background.Go(func() { p.sweepUntil(ctx.Done()) })
	return p
}

// Activate starts the set's probes, keeps the connections to its servers and retires all others: idle
// ones close now, and busy ones when their exchange is over.
func (p *Pools) Activate(set *Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, old := range p.active.Swap(set).servers {
		if set.servers[id] != old {
			old.retire()
		}
	}
	for _, server := range set.servers {
		server.retired.Store(false)
	}
	p.prunePins()
	p.applyDrains()
	p.replaceProbers(set)
}

func (p *Pools) replaceProbers(set *Set) {
	outdated := p.probers
	p.probers = map[prober]context.CancelFunc{}
	for _, m := range set.members {
		m.health.setProbed(m.checks != nil)
		if m.checks == nil {
			continue
		}
		wanted := prober{&m.health, m.server, *m.checks}
		if p.probers[wanted] = outdated[wanted]; outdated[wanted] == nil {
			ctx, stop := context.WithCancel(context.Background())
			p.probers[wanted] = stop
			p.background.Go(func() { wanted.run(ctx) })
		}
		delete(outdated, wanted)
	}
	for _, stop := range outdated {
		stop()
	}
}

// Drain keeps new requests from exactly these servers, in the active set and in later ones.
func (p *Pools) Drain(names []Name) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drained = map[Name]bool{}
	for _, name := range names {
		p.drained[name] = true
	}
	p.applyDrains()
}

// applyDrains also tells each queue which servers it now has.
func (p *Pools) applyDrains() {
	for name, m := range p.active.Load().members {
		m.drained.Store(p.drained[name])
	}
	for _, group := range p.active.Load().groups {
		group.queue.follow(group)
	}
}

// CloseIdle closes the HTTP connections that no request is using, to free their descriptors.
func (p *Pools) CloseIdle() {
	p.closeIdlePins()
	for _, server := range p.active.Load().servers {
		server.closeIdle()
	}
}

func (s *server) closeIdle() {
	for _, alias := range s.aliases.all() {
		alias.closeIdle()
	}
	for _, stack := range s.idle.all() {
		for c := stack.pop(); c != nil; c = stack.pop() {
			c.Close()
		}
	}
	for _, pool := range s.shared.all() {
		pool.closeIdle()
	}
}

// Close ends the probes and retires every connection.
func (p *Pools) Close() {
	p.stop()
	p.Activate(&Set{})
	p.background.Wait()
}

func (p *Pools) sweepUntil(done <-chan struct{}) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			p.sweep()
		}
	}
}

func (p *Pools) sweep() {
	set := p.active.Load()
	for _, server := range set.servers {
		server.sweep()
		if server.detour.cause.Load() != nil {
			p.background.Go(func() { server.retryRDMA(p.running) })
		}
	}
	for _, m := range set.members {
		m.health.sweep()
	}
	for _, group := range set.groups {
		group.turns.sweep()
	}
	p.prunePins()
}
