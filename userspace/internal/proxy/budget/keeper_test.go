package budget

import (
	"log/slog"
	"math"
	"net/netip"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type noConnections struct{}

func (noConnections) AppendConnections(entries []Entry) []Entry { return entries }
func (noConnections) SocketMemory() int                         { return 0 }
func (noConnections) Pause() func()                             { return func() {} }
func (noConnections) CloseIdle()                                {}

// A hoard holds a real mebibyte.
type hoard struct{ bytes atomic.Pointer[[1 << 20]byte] }

func (h *hoard) Shed() { h.bytes.Store(nil) }

func (h *hoard) Holding() Holding {
	if h.bytes.Load() == nil {
		return Holding{}
	}
	return Holding{Memory: 1 << 20}
}

func hoards(t *testing.T, b *Budget, client netip.Addr, count int) (all []*hoard) {
	for range count {
		h := new(hoard)
		h.bytes.Store(new([1 << 20]byte))
		t.Cleanup(b.Open(0, client, h).Close)
		all = append(all, h)
	}
	return all
}

func kept(all []*hoard) (mebibytes int) {
	for _, h := range all {
		mebibytes += h.Holding().Memory >> 20
	}
	return mebibytes
}

func TestKeeperMeasuresRealMemoryAndShedsNoMoreThanItMust(t *testing.T) {
	const budget = 200 << 20
	t.Setenv("GOMEMLIMIT", "")
	t.Cleanup(func() { debug.SetMemoryLimit(math.MaxInt64) })
	b, heavy, light := new(Budget), netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")
	honest, greedy := hoards(t, b, light, 20), hoards(t, b, heavy, 280)
	debug.FreeOSMemory()
	k := b.Keep(noConnections{}, slog.New(slog.DiscardHandler))
	defer k.Close()
	k.Configure(budget, 0)

	must.Eventually(t, "memory to fall", func() bool { return k.Stats().Memory.Used < budget*shedding/100 && k.collector.unseen.Load() == 0 })
	stats := k.Stats()
	if kept(honest) != 20 || kept(greedy) < 100 || int(stats.Memory.Shed) != 280-kept(greedy) {
		t.Errorf("the clients keep %d and %d MiB: %+v", kept(honest), kept(greedy), stats)
	}
	if !buffer.Scarce() {
		t.Error("memory does not count as scarce")
	}

	for _, h := range greedy {
		h.Shed()
	}
	must.Eventually(t, "the end of the shortage", func() bool { return !buffer.Scarce() })
	if limit := debug.SetMemoryLimit(-1); limit != budget/4*5 {
		t.Errorf("Go's limit is %d", limit)
	}
}

func TestALaggingMeasurementShedsOnlyOnce(t *testing.T) {
	k := &Keeper{collector: new(collector), memory: resource{measure: byMemory, logger: slog.New(slog.DiscardHandler)}}
	k.memory.capacity.Store(1000)
	for _, step := range []struct {
		what       string
		held, shed int
		fresh      bool
	}{
		{"half at most", 800, 400, false},
		{"the same measurement", 400, 0, false},
		{"what was taken again", 600, 200, false},
		{"a fresh measurement", 400, 200, true},
		{"down to the clients' share", 100, 40, true},
	} {
		census := new(crowd).add("198.18.0.1", step.held, connection).census
		if shed := len(k.chooseForMemory(census, 2000, step.fresh)); shed != step.shed {
			t.Errorf("%s: shed %d, want %d", step.what, shed, step.shed)
		}
	}
}

func TestWarningsNameTheResource(t *testing.T) {
	full, half := use{Used: 860, Limit: 1000}, use{Used: 500, Limit: 1000}
	for code, stats := range map[string]report.BudgetStats{
		"memory":      {Memory: report.MemoryUse(full), Descriptors: report.DescriptorUse(half)},
		"descriptors": {Memory: report.MemoryUse(half), Descriptors: report.DescriptorUse(full)},
	} {
		if got := Warnings(stats); len(got) != 1 || got[0].Code != code {
			t.Errorf("%s: got %v", code, got)
		}
	}
}
