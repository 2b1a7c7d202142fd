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
// The footprint has all that was allocated since, too.
func goMemory() (alive, footprint int) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int { return int(samples[i].Value.Uint64()) }
	footprint = bytes(0) - bytes(3) - bytes(4) - bytes(5)
	return footprint - bytes(2) + bytes(1), footprint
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
	unseen     atomic.Int64
	collecting sync.Mutex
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

// run rests for longer the more is alive, since a collection then costs more.
func (c *collector) run(ctx context.Context) {
	for {
		alive, _ := goMemory()
		gibibytes := float64(alive) / (1 << 30)
		if !sleep(ctx, windUp+time.Duration(gibibytes*float64(2*time.Second)), nil) {
			return
		}
		select {
		case <-c.urgent:
		case <-c.wanted:
			sleep(ctx, time.Second+time.Duration(gibibytes*float64(20*time.Second)), c.urgent)
		case <-ctx.Done():
			return
		}
		c.collect()
	}
}

func (c *collector) collect() {
	c.collecting.Lock()
	defer c.collecting.Unlock()
	seen := c.unseen.Load()
	runtime.GC() // pools keep their contents through one
	debug.FreeOSMemory()
	c.unseen.Add(-seen)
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
