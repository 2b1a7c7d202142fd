package main

import (
	"context"
	"log"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// lab is to a row or a slice what testing.T is to a test.
type lab struct {
	settings
	ctx context.Context
	*cleanups
	failed *atomic.Bool
}

// with is the same lab under other settings.
func (l *lab) with(s settings) *lab { return &lab{s, l.ctx, l.cleanups, l.failed} }

// inLab runs work, cleans up after it, and reports whether it succeeded.
func inLab(s settings, work func(*lab)) bool {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lab{s, ctx, new(cleanups), new(atomic.Bool)}
	isolate(func() { work(l) })
	cancel()
	l.cleanUp()
	return !l.Failed()
}

// cleanups run last to first.
type cleanups []func()

func (c *cleanups) Cleanup(cleanup func()) { *c = append(*c, cleanup) }

func (c *cleanups) cleanUp() {
	for len(*c) > 0 {
		last := (*c)[len(*c)-1]
		*c = (*c)[:len(*c)-1]
		isolate(last)
	}
}

// kept is what rows share until the run ends.
type kept struct {
	cleanups
	filters map[blocklist]filter
	peaks   map[bool]int64 // nginx's requests a second, by whether they use TLS
}

// wholeRun is a lab whose cleanups wait for the run's end.
type wholeRun struct{ *lab }

func (w wholeRun) Cleanup(cleanup func()) { w.kept.Cleanup(cleanup) }

// isolate runs work on a goroutine of its own, which Fatalf may end.
func isolate(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}

func (l *lab) Helper()                              {}
func (l *lab) Context() context.Context             { return l.ctx }
func (l *lab) Failed() bool                         { return l.failed.Load() }
func (l *lab) Logf(format string, arguments ...any) { log.Printf(format, arguments...) }

func (l *lab) Errorf(format string, arguments ...any) {
	l.failed.Store(true)
	l.Logf(format, arguments...)
}

func (l *lab) Fatalf(format string, arguments ...any) {
	l.Errorf(format, arguments...)
	runtime.Goexit()
}

// pinned makes the host start programs on the contenders' CPU. All else runs with the load.
func (l *lab) pinned(host rig.Host) rig.Host { return l.pinnedTo(1, host) }

// pinnedTo gives them that many CPUs. On a machine with no more, the load shares them.
func (l *lab) pinnedTo(count int, host rig.Host) rig.Host {
	var list []string
	for _, cpu := range l.cpus[:count] {
		list = append(list, strconv.Itoa(cpu))
	}
	return host.Under("taskset", "--cpu-list", strings.Join(list, ",")).WithCutwater(l.binary)
}
