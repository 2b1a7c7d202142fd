package taskpool

import (
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type function func()

func (f function) Run() { f() }

func TestTasksThatBlockHoldNoOtherUp(t *testing.T) {
	var pool Pool[function]
	defer pool.Stop()
	for range 3 { // the later rounds find goroutines waiting
		const count = 100
		var begun atomic.Int32
		release := make(chan struct{})
		for range count / 2 {
			block := func() { begun.Add(1); <-release }
			pool.Start(block, block)
		}
		must.Eventually(t, "all have begun", func() bool { return begun.Load() == count })
		close(release)
	}
}

func TestStopWaitsForEveryTask(t *testing.T) {
	var pool Pool[function]
	var ran atomic.Int32
	var starters sync.WaitGroup
	for range 8 {
		starters.Go(func() {
			for i := range 1000 {
				pool.Start(func() { ran.Add(1) })
				if i%100 == 0 {
					pool.releaseIdle()
				}
			}
		})
	}
	starters.Wait()
	pool.Stop()
	if ran.Load() != 8000 {
		t.Errorf("%d tasks ran", ran.Load())
	}
}
