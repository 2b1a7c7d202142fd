package web

import (
	"runtime"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

func TestATableKeepsLittleForEachHost(t *testing.T) {
	const hosts, maxBytes = 20_000, 700
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for what pools held
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	handler := numberedHosts(t, routing.Host{}, hosts)
	if each := (heap() - before) / hosts; each > maxBytes {
		t.Errorf("it keeps %d bytes", each)
	}
	runtime.KeepAlive(handler)
}
