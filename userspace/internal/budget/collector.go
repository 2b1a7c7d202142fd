package budget

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// A collector makes memory that was given back show as free. Only a collection tells what is alive, and
// a process that has gone quiet starts none.
type collector struct {
	// unseen counts the sheddings whose memory may still count as alive.
	unseen atomic.Int64
	wanted chan struct{}
}

func (c *collector) request() {
	select {
	case c.wanted <- struct{}{}:
	default:
	}
}

// run gives Go time to collect by itself, which a busy process does. It rests for longer the more is
// alive, since a collection then costs more.
func (c *collector) run(ctx context.Context) {
	for {
		select {
		case <-c.wanted:
		case <-ctx.Done():
			return
		}
		alive, _ := goMemory()
		if !c.settle(ctx, time.Second+time.Duration(float64(alive)/(1<<30)*float64(10*time.Second))) {
			return
		}
	}
}

func (c *collector) settle(ctx context.Context, patience time.Duration) (lasts bool) {
	seen, enough, end := c.unseen.Load(), collections()+collectionsToFree, time.Now().Add(patience)
	for collections() < enough {
		if time.Now().After(end) {
			collect()
			c.unseen.Add(-seen)
			return true
		}
		if !sleep(ctx, patience/20, nil) {
			return false
		}
	}
	c.unseen.Add(-seen)
	c.request() // until one is made by force, which gives memory back to the system
	return true
}

// collectionsToFree allows for one that is under way, and for pools, which keep their contents through one.
const collectionsToFree = 3

func collections() uint64 {
	cycles := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(cycles)
	return cycles[0].Value.Uint64()
}

func collect() {
	runtime.GC()
	debug.FreeOSMemory()
}
