package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestDeadlinesAgreeWithPackageTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := Now()
		time.Sleep(time.Second)
		if got := time.Until(start.Deadline(time.Minute)); got != 59*time.Second {
			t.Errorf("%v is left of a minute after a second", got)
		}
		if got := time.Until(After(time.Minute)); got != time.Minute {
			t.Errorf("%v is left of a minute at once", got)
		}
		if !After(0).IsZero() {
			t.Error("no timeout gives a deadline")
		}
	})
}
