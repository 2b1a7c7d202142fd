package e2e_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// repeat calls work again and again in the background, and fails the test on an
// error. It returns after the first call, and stop returns after one more, so
// that the calls surround whatever happens in between.
func repeat(t *testing.T, work func() error) (stop func()) {
	t.Helper()
	return repeatEvery(t, time.Millisecond, work)
}

// repeatEvery is repeat with a pause of the caller's choosing.
func repeatEvery(t *testing.T, pause time.Duration, work func() error) (stop func()) {
	t.Helper()
	must.Succeed(t, work())
	var stopping atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for last := false; !last; time.Sleep(pause) {
			last = stopping.Load()
			if err := work(); err != nil {
				t.Errorf("in the background: %v", err)
				return
			}
		}
	})
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// load keeps requests for "hello" flowing, on lasting connections and on new
// ones. Any loss fails the test. Stop returns how many were answered.
func load(t *testing.T, from rig.Host, address string) (stop func() uint64) {
	t.Helper()
	var answered atomic.Uint64
	count := func(reply rig.Reply, err error) error {
		answered.Add(1)
		return check("hello")(reply, err)
	}
	stops := []func(){repeat(t, func() error { return count(from.Get(address, "/")) })}
	for range 6 {
		conn := from.Connect(address, nil)
		stops = append(stops, repeat(t, func() error { return count(conn.Get("/")) }))
	}
	return func() uint64 {
		for _, stop := range stops {
			stop()
		}
		return answered.Load()
	}
}

// silence returns an error if a connection to the address gets any answer.
func silence(from rig.Host, address string) error {
	if err := from.Knock(address, 10*time.Millisecond); !rig.IsTimeout(err) {
		return fmt.Errorf("%s answered (error: %w)", address, err)
	}
	return nil
}
