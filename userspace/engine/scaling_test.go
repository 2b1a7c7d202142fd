package engine

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// byHand returns a scaler that the test feeds with loads.
func byHand(t *testing.T, e *Engine, settings Scaling) *scaler {
	s := &scaler{engine: e, Scaling: must.Get(settings.withDefaults())}
	s.workers.now, s.processors.now = s.MinWorkers, 4
	e.engage(s.MinWorkers)
	before := runtime.GOMAXPROCS(0)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	return s
}

func (s *scaler) endure(load float64, intervals int) (settled bool) {
	for range intervals {
		settled = s.adjust(load, 0)
	}
	return settled
}

func TestWorkersJoinAtOnceAndLeaveAfterACalm(t *testing.T) {
	e := start(t, Options{Workers: 6})
	s := byHand(t, e, Scaling{Processors: true})
	expect := func(when string, workers, processors int) {
		t.Helper()
		if got := e.Stats().Engaged; got != workers || runtime.GOMAXPROCS(0) != processors {
			t.Fatalf("%s: %d workers and %d processors, want %d and %d", when, got, runtime.GOMAXPROCS(0), workers, processors)
		}
	}
	if !s.endure(0, calmIntervals) {
		t.Error("an idle engine goes on measuring")
	}
	expect("idle", 1, 1)
	s.endure(0.6, 3)
	expect("below the threshold", 1, 1)
	s.endure(0.9, 3)
	expect("above it", 2, 2)
	s.adjust(0.9, 10*time.Millisecond)
	expect("after a delay", 4, 4)
	s.endure(4, 2)
	expect("at the bound", 6, 6)
	s.endure(0.5, calmIntervals-1)
	expect("in a lull", 6, 6)
	s.endure(0.5, 1)
	expect("after a calm", 2, 6)
	s.endure(0.5, calmIntervals)
	expect("after another", 2, 2)
}

func TestResizingToTheDefaultIgnoresAQuietTime(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	e := start(t, Options{Workers: 2})
	check(e.Scale(&Scaling{Processors: true, MaxDelay: time.Hour}))
	defer func() { check(e.Scale(nil)) }()
	must.Eventually(t, "the processors are given up", func() bool { return runtime.GOMAXPROCS(0) == 1 })
	check(e.Resize(0))
	if got := len(e.Loads()); got != 3 {
		t.Errorf("%d workers, want 3", got)
	}
}

func TestBadScalingIsRefused(t *testing.T) {
	e := start(t, Options{Workers: 2})
	for _, bad := range []Scaling{{MinWorkers: -1}, {GrowAbove: 2}, {GrowAbove: 0.3, ShrinkBelow: 0.4}, {MaxDelay: -1}} {
		if e.Scale(&bad) == nil || e.Stats().Engaged != 2 {
			t.Errorf("%+v was taken", bad)
		}
	}
}

func TestRealLoadEngagesWorkersAndItsEndReleasesThem(t *testing.T) {
	e := start(t, Options{Workers: 2})
	check(e.Scale(&Scaling{GrowAbove: 0.3, ShrinkBelow: 0.25, MaxDelay: time.Hour}))
	l := listen(t, e, "tcp")
	serveEcho(l)
	c := dialPlain(t, l)
	must.Eventually(t, "a second worker joins", func() bool {
		for range 1000 {
			wantEcho(t, c)
		}
		return e.Stats().Engaged == 2
	})
	must.Eventually(t, "the scaler sleeps", func() bool {
		time.Sleep(4 * scalingInterval) // On an emulated processor, asking more often is itself a load.
		return e.idle.Load()
	})
	if got := e.Stats().Engaged; got != 1 {
		t.Errorf("%d workers are still engaged", got)
	}
	check(e.Scale(nil))
	if got := e.Stats().Engaged; got != 2 {
		t.Errorf("without scaling, %d workers are engaged", got)
	}
}

func TestOnlyEngagedWorkersGetNewConnections(t *testing.T) {
	e := start(t, Options{Workers: 4})
	l := listen(t, e, "tcp")
	serveEcho(l)
	for _, engaged := range []int{1, 3} {
		e.engage(engaged)
		for range 100 {
			wantEcho(t, dialPlain(t, l))
		}
		if loads := e.Loads(); slices.Index(loads, 0) != engaged || slices.Max(loads[engaged:]) > 0 {
			t.Errorf("with %d engaged the loads are %v", engaged, loads)
		}
	}
}

// Each client counts, and the server answers each line with that line and its worker.
func TestBusyConnectionsMoveAndLoseNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		e := start(t, Options{Driver: driver, Workers: 2})
		e.engage(1)
		l := listen(t, e, "tcp")
		timedOut := make(chan error, 16)
		serve(l, func(c *Conn) {
			ctx, line := c.Context(), make([]byte, 8)
			for {
				_ = c.SetReadDeadline(time.Now().Add(time.Second))
				if _, err := io.ReadFull(c, line); err != nil {
					timedOut <- err
					return
				}
				_, _ = fmt.Fprintf(c, "%s%d", line, WorkerIndex(ctx))
			}
		})
		var clients []net.Conn
		for range cap(timedOut) {
			clients = append(clients, dialPlain(t, l))
		}
		round, workers := 0, make([]byte, len(clients))
		exchange := func() {
			round++
			var all sync.WaitGroup
			for i, c := range clients {
				all.Go(func() {
					sent, got := fmt.Sprintf("%02d%06d", i, round), make([]byte, 9)
					must.Get(io.WriteString(c, sent))
					must.Get(io.ReadFull(c, got))
					if workers[i] = got[8]; string(got[:8]) != sent {
						t.Errorf("sent %s, got %s", sent, got)
					}
				})
			}
			all.Wait()
		}
		exchange()
		spread(*e.active.Load(), 2, false)
		exchange()
		if loads := e.Loads(); loads[1] != 0 {
			t.Fatalf("without load, connections moved: %v", loads)
		}
		must.Eventually(t, "the clients are spread", func() bool {
			spread(*e.active.Load(), 2, true)
			exchange()
			return e.Loads()[1] >= 6
		})
		exchange()
		if moved := len(slices.DeleteFunc(workers, func(w byte) bool { return w == '0' })); moved != e.Loads()[1] || moved > 10 {
			t.Errorf("%d contexts name the second worker, and the loads are %v", moved, e.Loads())
		}
		for range clients {
			wantError(t, "a handler's end", receive(t, timedOut), os.ErrDeadlineExceeded)
		}
		must.Eventually(t, "all are closed", func() bool { return slices.Max(e.Loads()) == 0 })
	})
}
