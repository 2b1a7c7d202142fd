package rpc

import (
	"testing"
	"time"
)

func TestChatterIsAFloodOnlyPastItsBurstHoweverLongItWasQuiet(t *testing.T) {
	var c chatter
	now := time.Now()
	for range 2 {
		for i := range chatterBurst {
			if c.add(now) {
				t.Fatalf("frame %d is a flood", i)
			}
		}
		if !c.add(now) {
			t.Fatal("a frame past the burst is no flood")
		}
		now = now.Add(time.Hour)
	}
}

func TestSteadyPingsAndOneLateCancelForEachCallAreNoFlood(t *testing.T) {
	var pings, cancels chatter
	start := time.Now()
	for i := range 10 * chatterBurst {
		cancels.forgive()
		if cancels.add(start) || pings.add(start.Add(time.Duration(i)*chatterCost)) {
			t.Fatalf("frame %d is a flood", i)
		}
	}
}
