package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/clock"
)

const (
	// scalingInterval is how often the load is measured, while there is any.
	scalingInterval = 50 * time.Millisecond
	// calmIntervals is how many in a row must allow it before a worker or a processor is given up.
	calmIntervals = 20
)

// Scaling has the workers follow the load: new connections go to as few as suffice, and the others sleep.
// A few busy workers cost less than many that are nearly idle, since each turn serves more connections.
// Options.Workers is then the most that take part. The zero value has the defaults.
type Scaling struct {
	// MinWorkers is the fewest that take new connections. Zero means 1.
	MinWorkers int
	// GrowAbove is the process's CPU time for each such worker, as a share of one processor, above which
	// their number doubles. Zero means 0.7.
	GrowAbove float64
	// ShrinkBelow is the share that the others would be left with, below which one stops. Zero means
	// half of GrowAbove.
	ShrinkBelow float64
	// MaxDelay also doubles their number, if a goroutine waits that long for a processor. Zero means 5 ms.
	MaxDelay time.Duration
	// Processors has GOMAXPROCS follow too, up to the number of workers. That saves the CPU time in which
	// idle processors look for work, and suits a program whose work all starts on the engine's connections:
	// only their traffic ends a quiet time.
	Processors bool
}

func (s Scaling) withDefaults() (Scaling, error) {
	s.MinWorkers, s.GrowAbove = cmp.Or(s.MinWorkers, 1), cmp.Or(s.GrowAbove, 0.7)
	s.ShrinkBelow, s.MaxDelay = cmp.Or(s.ShrinkBelow, s.GrowAbove/2), cmp.Or(s.MaxDelay, 5*time.Millisecond)
	if s.MinWorkers < 0 || s.MaxDelay < 0 || !(0 < s.ShrinkBelow && s.ShrinkBelow < s.GrowAbove && s.GrowAbove <= 1) {
		return s, fmt.Errorf("engine: cannot scale by %+v: nothing may be negative, and ShrinkBelow < GrowAbove <= 1 must hold", s)
	}
	return s, nil
}

// Scale starts to follow the load, or changes how. Nil has every worker take connections, as at first.
func (e *Engine) Scale(scaling *Scaling) error {
	var next *scaler
	if scaling != nil {
		settings, err := scaling.withDefaults()
		if err != nil {
			return err
		}
		next = &scaler{engine: e, Scaling: settings}
	}
	e.scaling.Lock()
	defer e.scaling.Unlock()
	if next != nil && e.scaler != nil && next.Scaling == e.scaler.Scaling {
		return nil
	}
	if e.scaler != nil {
		e.scaler.stop()
	}
	e.scaler = next
	if next != nil {
		next.start()
	}
	return nil
}

// engaged returns the workers that take new connections.
func (e *Engine) engaged() []*worker {
	active := *e.active.Load()
	return active[:min(len(active), int(e.maxEngaged.Load()))]
}

func (e *Engine) engage(workers int) {
	if e.maxEngaged.Swap(int32(workers)) != int32(workers) {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.findWatchers()
	}
}

// A scaler's goroutine owns its fields.
type scaler struct {
	Scaling
	engine     *Engine
	stop       func()
	workers    demand
	processors demand
}

// A demand rises at once, and falls only to the most that was needed in the last calmIntervals.
type demand struct{ now, peak, calm int }

func (d *demand) note(needed int) {
	d.peak, d.calm = max(d.peak, needed), d.calm+1
	if needed >= d.now || d.calm == calmIntervals {
		*d = demand{now: d.peak}
	}
}

// needed returns how many workers suit a load, given in processors.
func (s *Scaling) needed(workers int, load float64, delay time.Duration) int {
	if load > s.GrowAbove*float64(workers) || delay > s.MaxDelay {
		return 2 * workers
	}
	return max(min(workers, int(load/s.ShrinkBelow)+1), s.MinWorkers)
}

func (s *scaler) start() {
	ctx, cancel := context.WithCancel(s.engine.ctx)
	done := make(chan struct{})
	s.stop = func() {
		cancel()
		<-done
	}
	before := runtime.GOMAXPROCS(0)
	s.workers.now, s.processors.now = s.MinWorkers, before
	s.engine.engage(s.MinWorkers)
	if s.Processors {
		s.engine.unscaled.Store(int32(before))
	}
	go func() {
		defer close(done)
		s.run(ctx)
		s.engine.engage(maxWorkers)
		s.useProcessors(before)
		s.engine.unscaled.Store(0)
	}()
}

func (s *scaler) run(ctx context.Context) {
	timer := time.NewTimer(scalingInterval)
	defer timer.Stop()
	for {
		began, spent := clock.Now(), processorTime()
		timer.Reset(scalingInterval)
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		elapsed := time.Duration(clock.Now() - began)
		settled := s.adjust((processorTime()-spent).Seconds()/elapsed.Seconds(), elapsed-scalingInterval)
		if settled && !s.engine.awaitTraffic(ctx) {
			return
		}
	}
}

// adjust reports whether nothing will change until there is traffic.
func (s *scaler) adjust(load float64, delay time.Duration) (settled bool) {
	e := s.engine
	active := *e.active.Load()
	s.workers.note(min(s.needed(s.workers.now, load, delay), max(len(active), s.MinWorkers)))
	e.engage(s.workers.now)
	awake := spread(active, min(s.workers.now, len(active)), load > s.ShrinkBelow)

	// A worker that dozes keeps its processor, so each that has traffic needs one. So does other work
	// that outgrows them.
	processors := max(s.needed(s.processors.now, load, delay), s.workers.now, awake)
	s.processors.note(min(processors, max(len(active), 1)))
	s.useProcessors(s.processors.now)
	return awake == 0 && s.workers.now == s.MinWorkers && s.processors.now <= s.MinWorkers
}

func (s *scaler) useProcessors(count int) {
	if s.Processors && count != runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(count)
	}
}

// awaitTraffic lets an idle engine use no CPU. It reports false if ctx ends first.
func (e *Engine) awaitTraffic(ctx context.Context) bool {
	e.idle.Store(true)
	select {
	case <-e.traffic:
		return true
	case <-ctx.Done():
		return false
	}
}

// noteTraffic only reads, unless the scaler sleeps.
func (e *Engine) noteTraffic() {
	if e.idle.Load() && e.idle.Swap(false) {
		select {
		case e.traffic <- struct{}{}:
		default:
		}
	}
}

func processorTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent) // Linux always has that clock.
	return time.Duration(spent.Nano())
}
