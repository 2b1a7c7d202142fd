package proxy

import (
	"testing"
	"time"
)

func TestOnlyASmallHeapUnderChurnGetsMoreRoom(t *testing.T) {
	for _, c := range []struct {
		live     uint64
		interval time.Duration
		want     int
	}{
		{0, time.Millisecond, 300},
		{12 << 20, time.Millisecond, 100},
		{1 << 30, time.Millisecond, 33},
		{1 << 20, time.Minute, 33},
	} {
		if got := collectorPercent(c.live, c.interval); got != c.want {
			t.Errorf("%d bytes after %v: got %d%%, want %d%%", c.live, c.interval, got, c.want)
		}
	}
}
