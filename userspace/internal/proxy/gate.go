package proxy

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// evictionDelay lets the reply that earned a ban leave, and makes many bans share one sweep.
	evictionDelay = 200 * time.Millisecond
	gateShards    = 256
)

// A clientConn was accepted by the engine, or over RDMA.
type clientConn interface {
	stream.Conn
	RemoteAddrPort() netip.AddrPort
	LocalAddrPort() netip.AddrPort
}

// A gate keeps banned and listed sources out: it refuses their connections, and resets those that are
// open. It holds the others to their quotas.
type gate struct {
	bans     banset.Set
	lists    atomic.Pointer[sharedLists]
	quotas   *quotas
	budget   *budget.Budget
	changed  chan struct{}
	counters report.ConnectionCounters[report.Live]
	seed     maphash.Seed
	shards   [gateShards]gateShard
}

type gateShard struct {
	mu   sync.Mutex
	open map[clientConn]*claim // nil for a connection that no quota counts
	// relayed holds the clients that PROXY headers named.
	relayed map[clientConn]relayedClient
	_       [40]byte // fills the cache line
}

type relayedClient struct {
	address netip.Addr
	watched bool // its listener does not speak HTTP, so a ban ends the connection
}

func newGate(quotas *quotas) *gate {
	g := &gate{quotas: quotas, seed: maphash.MakeSeed(), budget: new(budget.Budget), changed: make(chan struct{}, 1)}
	g.lists.Store(&sharedLists{})
	for i := range g.shards {
		g.shards[i].open = map[clientConn]*claim{}
		g.shards[i].relayed = map[clientConn]relayedClient{}
	}
	return g
}

func (g *gate) configure(settings config.Firewall) { g.quotas.configure(settings.Limits) }

func (g *gate) applyBans(entries []banset.Entry) {
	g.bans.Apply(entries)
	g.noteChange()
}

func (g *gate) applyLists(passed *ipc.Lists) error {
	mapped, err := mapLists(passed)
	if err != nil {
		return err
	}
	g.lists.Store(mapped)
	g.noteChange()
	return nil
}

func (g *gate) noteChange() {
	select {
	case g.changed <- struct{}{}:
	default:
	}
}

// Trusted reports whether the address is a proxy that is believed about its clients.
func (g *gate) Trusted(address netip.Addr) bool {
	current := g.lists.Load()
	return current.roles.Trusts(current.lookUp(address))
}

func (g *gate) isClient(address netip.Addr) bool { return address.IsValid() && !g.Trusted(address) }

// Exempt reports whether bans and limits pass the address by.
func (g *gate) Exempt(address netip.Addr) bool {
	current := g.lists.Load()
	return current.roles.Exempts(current.lookUp(address))
}

// Allowed reports whether the address is exempt for another reason than that it is trusted.
func (g *gate) Allowed(address netip.Addr) bool {
	current := g.lists.Load()
	return current.roles.Exempts(current.lookUp(address) &^ current.roles.Trusted)
}

// Denied reports whether the address is kept out.
func (g *gate) Denied(address netip.Addr) bool {
	current := g.lists.Load()
	return current.roles.Denies(current.lookUp(address), g.bans.Covers(address))
}

// admit resets the connection of a source that is denied or over a quota. Any other must later leave.
func (g *gate) admit(conn clientConn) bool {
	// It is listed before it is checked, so that a ban in between is found by the sweep.
	source := conn.RemoteAddrPort().Addr()
	if !g.list(conn, source) {
		return false
	}
	if g.Denied(source) {
		g.evict(conn)
		return false
	}
	return true
}

// admitRelayed holds the client that a trusted proxy names to the quotas. The proxy itself has none.
// A watched client is reset if it is denied, now or later. Any other stays, since the router answers
// each of its requests with 403.
func (g *gate) admitRelayed(conn clientConn, client relayedClient) bool {
	g.leave(conn)
	if !g.list(conn, client.address) {
		return false
	}
	shard := g.shardOf(conn)
	shard.mu.Lock()
	shard.relayed[conn] = client
	shard.mu.Unlock()
	if client.watched && g.Denied(client.address) {
		g.evict(conn)
		return false
	}
	return true
}

// namedClient returns no address unless a PROXY header has named one.
func (g *gate) namedClient(conn clientConn) netip.Addr {
	shard := g.shardOf(conn)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	return shard.relayed[conn].address
}

// list records a connection, or resets it if its source is over its share or a quota.
func (g *gate) list(conn clientConn, source netip.Addr) bool {
	if g.isClient(source) && !g.budget.Connect(source) {
		_ = conn.Abort() // it fails only if the connection has ended anyway
		return false
	}
	var claimed *claim
	if g.quotas.exist() && source.IsValid() && !g.Exempt(source) && !g.Denied(source) {
		var admitted bool
		claimed, admitted = g.quotas.claim(source, conn.LocalAddrPort().Port(), time.Now())
		if !admitted {
			g.counters.Limited.Add(1)
			g.budget.Disconnect(source)
			_ = conn.Abort() // it fails only if the connection has ended anyway
			return false
		}
	}
	shard := g.shardOf(conn)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.open[conn] = claimed
	return true
}

// leave forgets a connection, and reports whether it was still listed.
func (g *gate) leave(conn clientConn) bool {
	shard := g.shardOf(conn)
	shard.mu.Lock()
	claimed, listed := shard.open[conn]
	source := cmp.Or(shard.relayed[conn].address, conn.RemoteAddrPort().Addr())
	delete(shard.open, conn)
	delete(shard.relayed, conn)
	shard.mu.Unlock()
	if listed {
		g.budget.Disconnect(source)
	}
	if claimed != nil {
		g.quotas.release(claimed, time.Now())
	}
	return listed
}

func (g *gate) evict(conn clientConn) {
	if g.leave(conn) {
		g.counters.Denied.Add(1)
	}
	_ = conn.Abort() // it fails only if the connection has ended anyway
}

// shardOf does not go by the worker, which can change.
func (g *gate) shardOf(conn clientConn) *gateShard {
	return &g.shards[maphash.Comparable(g.seed, conn)%gateShards]
}

// evictDenied evicts the connections that a change has denied, until ctx ends.
func (g *gate) evictDenied(ctx context.Context) {
	for {
		select {
		case <-g.changed:
			callAfter(ctx, evictionDelay, g.sweep)
		case <-ctx.Done():
			return
		}
	}
}

func (g *gate) sweep() {
	for i := range g.shards {
		shard := &g.shards[i]
		shard.mu.Lock()
		open, relayed := slices.Collect(maps.Keys(shard.open)), maps.Clone(shard.relayed)
		shard.mu.Unlock()
		for _, conn := range open {
			if client := relayed[conn]; client.watched && g.Denied(client.address) || g.Denied(conn.RemoteAddrPort().Addr()) {
				g.evict(conn)
			}
		}
	}
}

func (g *gate) openConnections() (count uint64) {
	for i := range g.shards {
		shard := &g.shards[i]
		shard.mu.Lock()
		count += uint64(len(shard.open))
		shard.mu.Unlock()
	}
	return count
}
