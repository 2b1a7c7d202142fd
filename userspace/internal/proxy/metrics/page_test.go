package metrics

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestAPageIsSortedEscapedAndFreeOfDuplicates(t *testing.T) {
	p := page{}
	p.gauge("empty", "Nothing.")
	add := p.counter("a_total", `A \.`, "z", "b")
	add(1, "2", "\"\\\n")
	add(2, "1", "\"\\\n")
	add(3, "2", "\"\\\n")
	var text strings.Builder
	if err := p.writeTo(&text); err != nil || text.String() != `# HELP cutwater_a_total A \\.
# TYPE cutwater_a_total counter
cutwater_a_total{b="\"\\\n",z="1"} 2
cutwater_a_total{b="\"\\\n",z="2"} 1
` {
		t.Errorf("got %s, %v", &text, err)
	}
}

func TestAServerCostsAScrapeLittleMemory(t *testing.T) {
	const servers, maxBytes = 10_000, 400
	group := report.Upstream{Name: "app"}
	for i := range servers {
		group.Servers = append(group.Servers, report.UpstreamServer{Server: fmt.Sprint("http://198.18.0.1:", i)})
	}
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	p := page{}
	p.declared([]report.Upstream{group})
	runtime.GC()
	runtime.ReadMemStats(&after)
	if each := (int64(after.HeapAlloc) - int64(before.HeapAlloc)) / servers; each > maxBytes || p.writeTo(io.Discard) != nil {
		t.Errorf("it holds %d bytes", each)
	}
	runtime.KeepAlive(group)
}
