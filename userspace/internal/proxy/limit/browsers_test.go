package limit

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func banning(perSecond int64) *Limit {
	return NewTable(8).Limit(Rule{Requests: perSecond, Period: time.Second, Burst: perSecond, Bans: true})
}

// send spreads requests evenly over a span. It returns how far into that the first offence came.
func send(l *Limit, start, span time.Duration, requests int) (after time.Duration, offended bool) {
	for i := range time.Duration(requests) {
		after = span * i / time.Duration(requests)
		if l.Take(client, start+after).Offence {
			return after, true
		}
	}
	return 0, false
}

func TestAPageAndAFewReloadsEarnNoBan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := banning(rapid.SampledFrom([]int64{1, 10, 50, 500}).Draw(t, "rate"))
		images := rapid.SampledFrom([]int{100, 300, 1000, 1900}).Draw(t, "images")
		var now time.Duration
		for load := range 5 {
			now += time.Duration(rapid.IntRange(0, 15_000).Draw(t, "pause")) * time.Millisecond
			span := time.Duration(rapid.IntRange(0, 4000).Draw(t, "span")) * time.Millisecond
			if _, offended := send(l, now, span, images); offended {
				t.Fatalf("load %d earned a ban", load+1)
			}
			now += span
		}
	})
}

func TestALargePageOverASlowLinkEarnsNoBan(t *testing.T) {
	const images, connections, roundTrip = 1000, 6, 200 * time.Millisecond
	if after, offended := send(banning(10), 0, images*roundTrip/connections, images); offended {
		t.Errorf("it earned one after %v", after)
	}
}

func TestAnHourOfBrowsingEarnsNoBan(t *testing.T) {
	l := banning(10)
	for now := time.Duration(0); now < time.Hour; now += 5 * time.Second {
		if _, offended := send(l, now, 2*time.Second, 300); offended {
			t.Fatalf("the page at %v earned a ban", now)
		}
	}
}

func TestKeepingOnEarnsABanAndAFloodEarnsItSoon(t *testing.T) {
	for _, test := range []struct {
		rate      int64
		perSecond int
		want      time.Duration // in whole seconds
	}{{1, 2, 39}, {10, 30, 39}, {50, 200, 39}, {50, 1000, 10}, {50, 20_000, 0}} {
		for _, start := range []time.Duration{0, 7 * time.Second, time.Hour} {
			after, offended := send(banning(test.rate), start, time.Minute, 60*test.perSecond)
			if !offended || after/time.Second != test.want {
				t.Errorf("%d a second against %d/s: offended is %v after %v, want after %d s", test.perSecond, test.rate, offended, after, test.want)
			}
		}
	}
}

func TestAStatedCountIgnoresHowLongTheRefusalsLast(t *testing.T) {
	rule := hourly("a", 1)
	rule.Bans, rule.BanAfter = true, 45
	if after, _ := send(NewTable(8).Limit(rule), 0, time.Minute, 60); after != 45*time.Second {
		t.Errorf("the offence came after %v, want 45s", after)
	}
}
