package budget

import (
	"math"
	"os"
	"runtime/metrics"
	"sync"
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

// A socketGauge spends a tenth of the time on asking each socket, unless its reading would grow too old.
type socketGauge struct {
	mu    sync.Mutex
	bytes int
	next  time.Time
}

func (g *socketGauge) read(measure func() int, maxAge time.Duration) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if start := time.Now(); start.After(g.next) {
		g.bytes = measure()
		g.next = start.Add(min(10*time.Since(start), maxAge))
	}
	return g.bytes
}

// goLimit is Go's memory limit. It leaves a quarter for garbage, without which the collector would
// never rest, and rises in steps, since each change stops the world.
func goLimit(budget, alive int) int {
	step := budget / 8
	return max(budget, alive/step*step) / 4 * 5
}
