package limit

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var client = netip.MustParseAddr("198.18.0.1")

func hourly(name string, burst int64) Rule {
	return Rule{Name: name, Requests: 1, Period: time.Hour, Burst: burst}
}

func admitted(l *Limit, client netip.Addr, now time.Duration, requests int) (count int) {
	for range requests {
		if l.Take(client, now).Wait == 0 {
			count++
		}
	}
	return count
}

func TestAgreesWithATokenBucket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		burst := rapid.Int64Range(1, 10).Draw(t, "burst")
		l := NewTable(8).Limit(Rule{Requests: 10, Period: time.Second, Burst: burst})
		const cost = 100 // a token, in milliseconds
		now, tokens := int64(0), burst*cost
		for _, pause := range rapid.SliceOfN(rapid.Int64Range(0, 300), 20, 200).Draw(t, "pauses") {
			now, tokens = now+pause, min(tokens+pause, burst*cost)
			want := time.Duration(max(cost-tokens, 0)) * time.Millisecond
			if want == 0 {
				tokens -= cost
			}
			if got := l.Take(client, time.Duration(now)*time.Millisecond).Wait; got != want {
				t.Fatalf("at %d ms the wait is %v, want %v", now, got, want)
			}
		}
	})
}

func TestASourceIsAnAddressOrASlash64(t *testing.T) {
	l := NewTable(1024).Limit(hourly("a", 1))
	for _, step := range []struct {
		address string
		want    int
	}{
		{"198.18.0.1", 1}, {"198.18.0.2", 1}, {"::ffff:198.18.0.1", 0},
		{"2001:db8::1", 1}, {"2001:db8::ffff:0:0:2", 0}, {"2001:db8:0:1::1", 1},
	} {
		if got := admitted(l, netip.MustParseAddr(step.address), 0, 1); got != step.want {
			t.Errorf("%s: %d admitted, want %d", step.address, got, step.want)
		}
	}
}

func TestBucketsGoByName(t *testing.T) {
	table := NewTable(1024)
	admitted(table.Limit(hourly("a", 5)), client, 0, 3)
	if got := admitted(table.Limit(hourly("a", 5)), client, 0, 9); got != 2 {
		t.Errorf("the same name admitted %d more, want 2", got)
	}
	if got := admitted(table.Limit(hourly("b", 5)), client, 0, 9); got != 5 {
		t.Errorf("another name admitted %d, want 5", got)
	}
}

func TestANewRateKeepsTheDebtInRequests(t *testing.T) {
	table := NewTable(8)
	admitted(table.Limit(hourly("a", 5)), client, 0, 5)
	faster := table.Limit(Rule{Name: "a", Requests: 1, Period: time.Second, Burst: 7})
	if got := admitted(faster, client, 0, 9); got != 2 {
		t.Errorf("%d admitted, want 2", got)
	}
	if wait := faster.Take(client, 0).Wait; wait != time.Second {
		t.Errorf("the wait is %v, want 1s", wait)
	}
}

func TestAFloodOfSourcesCannotResetAHeavyClient(t *testing.T) {
	for _, burst := range []int64{1, 20} {
		l := NewTable(64).Limit(hourly("a", burst))
		admitted(l, client, 0, int(burst)+1)
		for i := range 10_000 {
			if admitted(l, netip.AddrFrom4([4]byte{240, 0, byte(i >> 8), byte(i)}), time.Duration(i), 1) != 1 {
				t.Fatalf("burst %d: newcomer %d was refused", burst, i)
			}
		}
		if admitted(l, client, time.Second, 1) != 0 {
			t.Errorf("burst %d: the flood gave the client a new bucket", burst)
		}
	}
}

func TestIsExactAcrossGoroutines(t *testing.T) {
	l := NewTable(1024).Limit(hourly("a", 1000))
	var total atomic.Int64
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { total.Add(int64(admitted(l, client, 0, 500))) })
	}
	group.Wait()
	if total.Load() != 1000 {
		t.Errorf("%d admitted, want 1000", total.Load())
	}
}

func TestOffences(t *testing.T) {
	for _, test := range []struct {
		name     string
		banAfter int
		refusals []time.Duration // in seconds
		want     string
	}{
		{"once for a burst", 3, []time.Duration{0, 0, 0, 0, 0, 0, 1}, "..X...."},
		{"again if it goes on", 2, []time.Duration{0, 0, 0, 5, 5}, ".X..X"},
		{"old refusals are forgotten", 3, []time.Duration{0, 31, 62, 93, 200, 400}, "......"},
		{"the minute slides", 3, []time.Duration{0, 55, 65, 66}, "...X"},
		{"never unless asked", 0, []time.Duration{0, 0, 0}, "..."},
	} {
		rule := hourly("a", 1)
		rule.Bans, rule.BanAfter = test.banAfter > 0, test.banAfter
		l, got := NewTable(8).Limit(rule), ""
		l.Take(client, 0)
		for _, second := range test.refusals {
			got += map[bool]string{false: ".", true: "X"}[l.Take(client, second*time.Second).Offence]
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}
