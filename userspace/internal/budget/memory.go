package budget

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// DefaultMemory is half of the cgroup's limit or of the machine's memory, whichever is less. The other
// half is for the supervisor, an engine that drains, and what grows between two measurements.
func DefaultMemory() int {
	available := uint64(math.MaxInt)
	for _, limit := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := limit(); err == nil {
			available = min(available, bytes)
		}
	}
	return int(available / 2)
}

// goMemory returns the stacks, the runtime's own tables, and what the last collection found alive.
func goMemory() int {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	bytes := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	for _, heap := range samples[2:] {
		bytes -= heap.Value.Uint64()
	}
	return int(bytes)
}

// hostSocketMemory returns what the kernel keeps for the TCP sockets of all processes. It is a bound on
// ours that is cheap to learn.
func hostSocketMemory() int {
	proc, _ := procfs.NewDefaultFS() // reading reports that
	if table, err := proc.NetSockstat(); err == nil {
		for _, protocol := range table.Protocols {
			if protocol.Protocol == "TCP" && protocol.Mem != nil {
				return *protocol.Mem * os.Getpagesize()
			}
		}
	}
	return math.MaxInt / 2
}

// A socketGauge spends at most a tenth of the time on asking each socket.
type socketGauge struct {
	mu    sync.Mutex
	bytes int
	next  time.Time
}

func (g *socketGauge) read(measure func() int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if start := time.Now(); start.After(g.next) {
		g.bytes = measure()
		g.next = start.Add(10 * time.Since(start))
	}
	return g.bytes
}

// goLimit is Go's memory limit. It stays above what is alive, or the collector would never rest, and
// rises in steps, since each change stops the world.
func goLimit(budget, alive int) int {
	step := budget / 8
	return max(budget, (alive+alive/4)/step*step)
}

// A collector makes memory that was given back show as free. Only a collection tells what is alive, and
// a process that has gone quiet starts none.
type collector struct {
	// unseen is what was shed and may still count as alive.
	unseen atomic.Int64
	// wanted holds one request, for a collection in due course or at once.
	wanted, urgent chan struct{}
}

func newCollector() *collector {
	return &collector{wanted: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

func request(collection chan<- struct{}) {
	select {
	case collection <- struct{}{}:
	default:
	}
}

// run spends at most a quarter of the time on urgent collections, and a fiftieth on the others.
func (c *collector) run(ctx context.Context) {
	for cost := time.Duration(0); ; {
		if !sleep(ctx, max(windUp, 3*cost), nil) {
			return
		}
		select {
		case <-c.urgent:
		case <-c.wanted:
			sleep(ctx, max(time.Second, 50*cost), c.urgent)
		case <-ctx.Done():
			return
		}
		seen, start := c.unseen.Load(), time.Now()
		runtime.GC() // pools keep their contents through one
		debug.FreeOSMemory()
		c.unseen.Add(-seen)
		cost = time.Since(start)
	}
}

// sleep may be cut short, and reports whether ctx still lasts.
func sleep(ctx context.Context, pause time.Duration, short <-chan struct{}) bool {
	select {
	case <-time.After(pause):
	case <-short:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
