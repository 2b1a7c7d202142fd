package proxy

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// heard is what a supervisor has been told.
type heard struct {
	offences, marks               int
	skippedOffences, skippedMarks uint64
}

// deliver runs a eventSender that has been given so many marks and then so many offences.
func deliver(t *testing.T, marks, offences int) func() heard {
	var mu sync.Mutex
	var sum heard
	c := newEventSender(func(event ipc.Event) error {
		mu.Lock()
		defer mu.Unlock()
		if event.Offence != nil {
			sum.offences++
			sum.skippedOffences += event.Skipped
		} else {
			sum.marks++
			sum.skippedMarks += event.Skipped
		}
		return nil
	})
	for range marks {
		c.enqueue(ipc.Event{Mark: &ipc.Mark{Client: visitor, Over: true}})
	}
	for range offences {
		c.enqueue(ipc.Event{Offence: &ipc.Offence{Client: visitor}})
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { c.run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return func() heard {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return sum
	}
}

func TestAFloodOfMarksNeitherLosesNorDelaysAnOffence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sum := deliver(t, 10*markBacklog, 500)
		if got, want := sum(), (heard{offences: 500, marks: markBurst, skippedMarks: 9 * markBacklog}); got != want {
			t.Errorf("before any time has passed: got %+v, want %+v", got, want)
		}
		time.Sleep(markBacklog * time.Second / ipc.MarksPerSecond)
		if got := sum(); got.marks != markBacklog {
			t.Errorf("%d of %d marks arrived at the supervisor's pace", got.marks, markBacklog)
		}
	})
}

func TestOffencesWithoutRoomAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got, want := deliver(t, 0, offenceBacklog+7)(), (heard{offences: offenceBacklog, skippedOffences: 7}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
