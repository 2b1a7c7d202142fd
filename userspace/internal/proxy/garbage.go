package proxy

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// garbagePercent is a third of Go's default. The heap is mostly the state of open connections, and
	// requests make no garbage, so collecting sooner costs little and saves a fifth of the memory.
	garbagePercent = 33
	// churnRoom is the garbage that a small heap may gather while connections come and go quickly.
	churnRoom = 12 << 20
	// churnInterval is the time between collections below which that is so.
	churnInterval = time.Second
	// smallestHeap is the least that Go applies the percentage to.
	smallestHeap = 4 << 20
)

// paceCollector sets the collector's pace now, and again after each collection.
func paceCollector(previous time.Time) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(collectorPercent(live[0].Value.Uint64(), time.Since(previous)))
	runtime.AddCleanup(new(*byte), paceCollector, time.Now())
}

func collectorPercent(live uint64, interval time.Duration) int {
	if interval >= churnInterval {
		return garbagePercent
	}
	return max(garbagePercent, int(100*churnRoom/max(live, smallestHeap)))
}
