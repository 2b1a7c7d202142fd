package stall

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// Cost returns by how many bytes each of so many connections grows the resident memory of a proxy on
// loopback, at the peak. The crowd stays until the test ends.
func Cost(t rig.T, proxy *rig.Process, front Front, kind Kind, connections int) (each int, crowd *Crowd) {
	t.Helper()
	// Once it has answered, the proxy has all its processes, and what they take at their start.
	_, err := rig.Loopback(t).Get(front.Plain, SmallPath)
	must.Succeed(t, err)
	processes := proxy.Tree()
	resident := func() (total int) {
		for _, process := range processes {
			status, err := process.NewStatus()
			must.Succeed(t, err)
			total += int(status.RssAnon) // The program's own pages are not the connection's.
		}
		return total
	}
	// Each has a source of its own, so that a bound for one source hides nothing.
	visitors, source := make([]Visitor, connections), netip.MustParseAddr("127.0.1.0")
	for i := range visitors {
		source = source.Next()
		visitors[i] = Visitor{front, rig.Loopback(t), source}
	}

	before, crowd := resident(), NewCrowd(t)
	crowd.Add(kind, visitors...)
	must.Eventually(t, "the clients to arrive", crowd.Arrived)
	peak := before
	must.Eventually(t, "resident memory to stop growing", func() bool {
		earlier := peak
		for range 20 {
			time.Sleep(50 * time.Millisecond)
			peak = max(peak, resident())
		}
		return peak-earlier <= (peak-before)/100
	})
	return (peak - before) / connections, crowd
}
