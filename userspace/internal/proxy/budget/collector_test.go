package budget

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/cutwater/cutwater/internal/must"
)

func TestWhatIsFreedAfterAShortagesCollectionIsCollectedToo(t *testing.T) {
	c := &collector{wanted: make(chan struct{}, 1)}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.run(ctx) })
	defer running.Wait()
	defer stop()

	late := new([1 << 10]byte)
	watched := weak.Make(late)
	c.unseen.Add(1)
	c.request()
	must.Eventually(t, "the first collection", func() bool { return c.unseen.Load() == 0 })
	runtime.KeepAlive(late)
	must.Eventually(t, "another", func() bool { return watched.Value() == nil })
}
