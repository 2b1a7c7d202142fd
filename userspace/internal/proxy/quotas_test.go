package proxy

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

var (
	visitor = netip.MustParseAddr("198.18.0.2")
	webPort = []config.Range{{First: 443, Last: 443}}
)

type quotaTest struct {
	*quotas
	now      time.Time
	marks    []bool
	offences int
}

func startQuotas(limits ...config.SourceLimit) *quotaTest {
	q := &quotaTest{}
	q.quotas = newQuotas(func(event ipc.Event) {
		if event.Mark != nil {
			q.marks = append(q.marks, event.Mark.Over)
		} else {
			q.offences++
		}
	})
	q.now = q.started.Add(time.Hour)
	q.configure(limits)
	return q
}

func (q *quotaTest) admits(source netip.Addr, port uint16) bool {
	_, admitted := q.claim(source, port, q.now)
	return admitted
}

func TestOpenConnectionsAreCountedBySourceAndPortAcrossReloads(t *testing.T) {
	two := config.SourceLimit{Name: "web", Ports: webPort, Connections: 2}
	q := startQuotas(two)
	first, _ := q.claim(netip.MustParseAddr("2001:db8::1"), 443, q.now)
	q.configure([]config.SourceLimit{two})
	sameSubnet := netip.MustParseAddr("2001:db8::2")
	got := []bool{q.admits(sameSubnet, 443), q.admits(sameSubnet, 443), q.admits(sameSubnet, 443), q.admits(sameSubnet, 80), q.admits(visitor, 443)}
	q.release(first, q.now)
	got = append(got, q.admits(sameSubnet, 443))
	if want := []bool{true, false, false, true, true, true}; !slices.Equal(got, want) {
		t.Errorf("admitted %v, want %v", got, want)
	}
	if !slices.Equal(q.marks, []bool{true, false}) {
		t.Errorf("marks: %v", q.marks)
	}
}

func TestARefusedConnectionHoldsNoPlaceInAnotherLimit(t *testing.T) {
	q := startQuotas(config.SourceLimit{Name: "all", Connections: 2}, config.SourceLimit{Name: "web", Ports: webPort, Connections: 1})
	got := []bool{q.admits(visitor, 443), q.admits(visitor, 443), q.admits(visitor, 80), q.admits(visitor, 80)}
	if want := []bool{true, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("admitted %v, want %v", got, want)
	}
}

func TestABanNeedsTheLimitReachedInSeparateSeconds(t *testing.T) {
	tenASecond := config.Rate{Count: 10, Period: time.Second, Burst: 10}
	for name, test := range map[string]struct {
		burst, seconds    int
		every             time.Duration
		observe, offended bool
	}{
		"one huge burst":          {burst: 1000},
		"paced by XDP":            {burst: 10, seconds: 6, every: 100 * time.Millisecond, offended: true},
		"paced, but not for long": {burst: 10, seconds: 3, every: 100 * time.Millisecond},
		"under the rate":          {burst: 10, seconds: 60, every: 125 * time.Millisecond},
		"observed":                {burst: 1000, seconds: 10, every: time.Millisecond, observe: true},
	} {
		q := startQuotas(config.SourceLimit{Name: "web", NewConnections: tenASecond, Ban: time.Hour, BanAfter: 5, Observe: test.observe})
		for range test.burst {
			q.admits(visitor, 443)
		}
		for end := q.now.Add(time.Duration(test.seconds) * time.Second); q.now.Before(end); {
			if q.now = q.now.Add(test.every); !q.admits(visitor, 443) {
				t.Errorf("%s: a connection was refused", name)
			}
		}
		if (q.offences > 0) != test.offended {
			t.Errorf("%s: %d offences", name, q.offences)
		}
	}
}
