// Package rdmanet gives the engine process its RDMA connections: it dials, listens, counts and ends
// them. They belong to no worker, and use the first one's pools.
package rdmanet

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/rdma"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A Network touches neither library nor device until it has an address to dial or to listen on.
type Network struct {
	logger  *slog.Logger
	listen  func(address string) (net.Listener, error)
	ctx     context.Context // of every connection
	cancel  context.CancelFunc
	serving sync.WaitGroup // listeners' goroutines, and handlers

	counters report.RDMACounters[report.Live]
	panics   atomic.Uint64

	mu   sync.Mutex
	open map[*Conn]struct{}
}

// New returns a network with no connections.
func New(logger *slog.Logger) *Network {
	n := &Network{logger: logger, listen: rdma.Listen, open: map[*Conn]struct{}{}}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Dial connects to "host:port".
func (n *Network) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := rdma.Dial(ctx, address)
	if err != nil {
		n.counters.Failed.Add(1)
		return nil, err
	}
	n.counters.Dialed.Add(1)
	return n.adopt(conn), nil
}

// Stats returns the counters.
func (n *Network) Stats() report.RDMAStats {
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := report.RDMAStats{Open: uint64(len(n.open))}
	report.Collect(&stats, &n.counters)
	return stats
}

// Panics counts the connections that a handler's panic has ended.
func (n *Network) Panics() uint64 { return n.panics.Load() }

// Drain waits until the handlers have returned, or ctx ends. The listeners must have been closed.
// Dialing still works afterwards.
func (n *Network) Drain(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		n.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Abort resets every connection and cancels their context.
func (n *Network) Abort() {
	n.cancel()
	for _, conn := range n.connections() {
		_ = conn.Abort() // it fails only if the connection has ended anyway
	}
}

// Close closes every connection and waits for its last bytes, which no kernel would send after the
// process's exit. Abort cuts the wait short.
func (n *Network) Close() {
	open := n.connections()
	for _, conn := range open {
		conn.Close()
	}
	for _, conn := range open {
		conn.awaitRelease()
	}
}

func (n *Network) connections() []*Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.open))
}
