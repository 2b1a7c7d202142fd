// Package fabric gives the engine process its RDMA connections: it dials, listens, counts and ends
// them. They belong to no worker, and use the first one's pools.
package fabric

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

// A Fabric touches neither library nor device until it has an address to dial or to listen on.
type Fabric struct {
	logger  *slog.Logger
	listen  func(address string) (net.Listener, error)
	ctx     context.Context // of every connection
	cancel  context.CancelFunc
	serving sync.WaitGroup // listeners' goroutines, and handlers

	dialed, accepted, failed, sent, received, panics atomic.Uint64

	mu   sync.Mutex
	open map[*Conn]struct{}
}

// New returns a fabric with no connections.
func New(logger *slog.Logger) *Fabric {
	f := &Fabric{logger: logger, listen: rdma.Listen, open: map[*Conn]struct{}{}}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// Dial connects to "host:port".
func (f *Fabric) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := rdma.Dial(ctx, address)
	if err != nil {
		f.failed.Add(1)
		return nil, err
	}
	f.dialed.Add(1)
	return f.adopt(conn), nil
}

// Stats returns the counters.
func (f *Fabric) Stats() report.RDMAStats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return report.RDMAStats{
		Dialed: f.dialed.Load(), Accepted: f.accepted.Load(), Open: uint64(len(f.open)), Failed: f.failed.Load(),
		BytesSent: f.sent.Load(), BytesReceived: f.received.Load(),
	}
}

// Panics counts the connections that a handler's panic has ended.
func (f *Fabric) Panics() uint64 { return f.panics.Load() }

// Drain waits until the handlers have returned, or ctx ends. The listeners must have been closed.
// Dialing still works afterwards.
func (f *Fabric) Drain(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		f.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Abort resets every connection and cancels their context.
func (f *Fabric) Abort() {
	f.cancel()
	for _, conn := range f.connections() {
		_ = conn.Abort() // it fails only if the connection has ended anyway
	}
}

// Close closes every connection and waits for its last bytes, which no kernel would send after the
// process's exit. Abort cuts the wait short.
func (f *Fabric) Close() {
	open := f.connections()
	for _, conn := range open {
		conn.Close()
	}
	for _, conn := range open {
		conn.awaitRelease()
	}
}

func (f *Fabric) connections() []*Conn {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.open))
}
