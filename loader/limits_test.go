package loader

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func hourly(count int) Rate { return Rate{Count: count, Period: time.Hour} }

func (r rig) expectLimited(t *testing.T, source netip.Addr, limit, want string) {
	t.Helper()
	if got := r.Limited(source, limit); got != want {
		t.Errorf("%v is limited for %q, want %q", source, got, want)
	}
}

// The burst outlasts the test, so a sender that is starved of CPU loses nothing.
func TestALimitAdmitsItsRateFromManyCPUs(t *testing.T) {
	const rate, burst = 10_000, 50_000
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Limits: []Limit{{Packets: Rate{rate, time.Second, burst}}}}))
	frame := synFrom(innocent4, 80)
	exhaust := func() (admitted int64) {
		var total atomic.Int64
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for refused, start := 0, time.Now(); refused < 50_000 && time.Since(start) < must.Patience; {
					if passed, err := run(r.current.program.Program, frame); err != nil {
						t.Error(err)
						return
					} else if passed {
						total.Add(1)
					} else {
						refused++
					}
				}
			})
		}
		senders.Wait()
		return total.Load()
	}
	start := time.Now()
	admitted := exhaust()
	least := burst + rate*(time.Since(start)+time.Second).Seconds()
	time.Sleep(time.Second) // the kernel's clock cannot be passed in
	admitted += exhaust()
	most := burst + rate*time.Since(start).Seconds()
	if float64(admitted) < least-rate/10 || float64(admitted) > most+rate/10 {
		t.Errorf("admitted %d packets, want %.0f to %.0f", admitted, least, most)
	}
}

func TestDebtsMarksAndHitsSurviveARestartAndANewPolicy(t *testing.T) {
	host, dir := testhost.NewHost(t), testhost.PinDir(t)
	r := openRig(t, host, dir)
	web := Limit{Name: "web", Ports: only(443), NewConnections: hourly(1)}
	must.Succeed(t, r.apply(Policy{Limits: []Limit{web}}))
	r.expectLimited(t, innocent4, "web", "")
	r.expect(t, "the first", synFrom(innocent4, 443), "default")
	r.expect(t, "the second", synFrom(innocent4, 443), "connection_rate")
	must.Succeed(t, r.Mark(innocent6, "web", Forever))
	must.Succeed(t, r.Close())

	r = openRig(t, host, dir)
	r.expectLimited(t, innocent4, "web", "connection_rate")
	must.Succeed(t, r.apply(Policy{Limits: []Limit{{Name: "dns", Ports: only(53), Packets: hourly(1)}, web}}))
	r.expect(t, "in debt", synFrom(innocent4, 443), "connection_rate")
	r.expect(t, "marked", synFrom(innocent6, 443), "connections")
	if got, want := r.stats(t).Hits, []Hit{{"limit", "dns", 0}, {"limit", "web", 3}}; !slices.Equal(got, want) {
		t.Errorf("hits %v, want %v", got, want)
	}

	web.NewConnections = hourly(2)
	must.Succeed(t, r.apply(Policy{Limits: []Limit{web}}))
	r.expectLimited(t, innocent4, "web", "")
	must.Succeed(t, r.apply(Policy{}))
	must.Succeed(t, r.apply(Policy{Rules: []Rule{denyTheRest}}))
	if got := r.stats(t).Hits; got[0].Packets != 0 {
		t.Errorf("a new rule starts with %v", got)
	}
}

func TestAMarkDropsNewConnectionsUntilItEnds(t *testing.T) {
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Limits: []Limit{{Name: "web", Ports: only(443)}, {Name: "ssh", Ports: only(22)}}}))
	expectError(t, r.Mark(innocent4, "mail", Forever), "no such limit")
	for marked, source := range map[netip.Addr]netip.Addr{netip.AddrFrom16(innocent4.As16()): innocent4, abuser6: abuser6.Next()} {
		must.Succeed(t, r.Mark(marked, "web", Forever))
		r.expectLimited(t, source, "web", "connections")
		r.expect(t, "a new connection", synFrom(source, 443), "connections")
		r.expect(t, "an open one", packet{from: source, payload: ack(5000, 443)}.frame(), "default")
		r.expect(t, "another limit's port", synFrom(source, 22), "default")
		if entries := r.mapStats(t, xdpMapMarks).Entries; entries != 1 {
			t.Errorf("%d marks, want 1", entries)
		}
		must.Succeed(t, r.Mark(marked, "web", time.Time{}))
		r.expect(t, "lifted", synFrom(source, 443), "default")
	}
	must.Succeed(t, r.Mark(innocent4, "web", time.Now().Add(50*time.Millisecond)))
	must.Eventually(t, "the mark expires", func() bool { return r.judge(t, synFrom(innocent4, 443)) == "default" })
	r.expectLimited(t, innocent4, "web", "")
}
