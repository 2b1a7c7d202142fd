//go:build slow

package loader

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/internal/must"
)

// flood runs a SYN from each of count sources, numbered from first within
// 240.0.0.0/4, and returns how many dropped.
func (r rig) flood(t tester, first, count int) (dropped int) {
	const sourceOffset = 26
	frame := synFrom(innocent4, 443)
	for n := first; n < first+count; n++ {
		binary.BigEndian.PutUint32(frame[sourceOffset:], 240<<24+uint32(n))
		passed, err := run(r.current.program.Program, frame)
		must.Succeed(t, err)
		if !passed {
			dropped++
		}
	}
	return dropped
}

func TestSlowForgedSourcesNeitherFreeAHeavyOneNorLockOthersOut(t *testing.T) {
	r := newPipeline(t)
	must.Succeed(t, r.apply(Policy{Limits: []Limit{{Name: "web", NewConnections: hourly(3)}}}))
	for _, want := range []string{"default", "default", "default", "connection_rate"} {
		r.expect(t, "before the flood", synFrom(abuser4, 443), want)
	}
	forged := 10 * int(meterBuckets) * len(xdpBucket{}.Cells)
	if dropped := r.flood(t, 0, forged); dropped > forged/10_000 {
		t.Errorf("%d of %d new sources were limited", dropped, forged)
	}
	r.expect(t, "the heavy source", synFrom(abuser4, 443), "connection_rate")
	r.expect(t, "the banned source", synFrom(banned4, 443), "ban")
}

// BenchmarkInnocentSources takes the worst case at any rate of flood: every
// forged source is at its limit, and no debt is paid off.
func BenchmarkInnocentSources(b *testing.B) {
	for _, forged := range []int{10_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprint(forged), func(b *testing.B) {
			const rounds, innocents = 1000, 1000
			r := newRig(b)
			must.Succeed(b, r.apply(Policy{Limits: []Limit{{NewConnections: hourly(1)}}}))
			r.flood(b, 0, forged)
			sketch, err := mapMemory(r.current.maps[xdpMapSketch])
			must.Succeed(b, err)
			flooded, limited := slices.Clone(sketch), 0
			for round := range rounds {
				limited += r.flood(b, forged+round*innocents, innocents)
				copy(sketch, flooded) // or the innocents would become a flood themselves
			}
			must.Succeed(b, unix.Munmap(sketch))
			b.ReportMetric(float64(limited), "limited/million")
		})
	}
}

// BenchmarkProgram reports the kernel's own time for a packet, over 256 sources.
func BenchmarkProgram(b *testing.B) {
	plenty := Rate{Count: 100_000_000, Period: time.Second}
	client := func(i int) netip.Addr { return ruleSource(4*i, 0) }
	for _, test := range []struct {
		name  string
		rules int
	}{{"no rules", 0}, {"8 rules", 8}, {"1024 rules", capacity.Rules}} {
		b.Run(test.name, func(b *testing.B) {
			r, policy := newRig(b), largePolicy(b, 1_000_000, test.rules)
			policy.Limits = []Limit{{Ports: only(443), Packets: plenty, NewConnections: plenty}}
			must.Succeed(b, r.apply(policy))
			var total time.Duration
			for i := range 256 {
				frame := packet{from: client(i), payload: ack(5000, 443)}.frame()
				_, each, err := r.current.program.Benchmark(frame, 1000, nil)
				must.Succeed(b, err)
				total += each
			}
			b.ReportMetric(float64(total)/256, "ns/packet")
		})
	}
}
