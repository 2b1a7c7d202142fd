package engine

import (
	"testing"

	"github.com/cutwater/cutwater/internal/stream"
)

func TestARunnerWorksWhetherItsWorkerSleepsOrHasStopped(t *testing.T) {
	e := start(t, Options{Workers: 1})
	c, _ := connect(t, e)
	runner := c.Context().Value(stream.RunnerKey{}).(stream.Runner)
	runBoth := func() {
		first, second := make(chan bool), make(chan bool)
		runner.Go(func() { first <- <-second }) // a task that waits holds up no other
		runner.GoLater(func() { second <- true })
		receive(t, first)
	}
	for range 100 {
		runBoth()
	}
	c.Close()
	runBoth()
	_ = e.Shutdown(cancelled())
	runBoth()
}
