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

// run gives Go time to collect by itself, which a busy process does. It waits for longer the more is
// alive, since a collection then costs more, and the more of them have been in vain.
func (c *collector) run(ctx context.Context) {
	for backoff, due := time.Duration(1), 0; ; due-- {
		if due == 0 || len(c.wanted) > 0 {
			select {
			case <-c.wanted:
				due = collectionsAfterRequest
			case <-ctx.Done():
				return
			}
		}
		before, _ := goMemory()
		seen := c.unseen.Load()
		patience := time.Second + time.Duration(float64(before)/(1<<30)*float64(10*time.Second))
		byItself := c.await(ctx, patience, backoff)
		if ctx.Err() != nil {
			return
		}
		if byItself {
			c.request() // until one is made by force, which gives memory back to the system
		} else {
			collect()
		}
		c.unseen.Add(-seen)
		if after, _ := goMemory(); byItself || seen > 0 || after < before-before/16 {
			backoff = 1
		} else {
			backoff = min(2*backoff, maxBackoff)
		}
	}
}

// await reports whether Go has collected often enough. Memory that was shed does not wait for the backoff.
func (c *collector) await(ctx context.Context, patience, backoff time.Duration) bool {
	for start, enough := time.Now(), collections()+collectionsToFree; collections() < enough; {
		waited := time.Since(start)
		if waited > patience*backoff || waited > patience && c.unseen.Load() > 0 || !sleep(ctx, patience/20, nil) {
			return false
		}
	}
	return true
}

// collectionsAfterRequest lets the last ones come some seconds after a shortage, when its clients have
// finished leaving and their goroutines and codecs have expired.
const collectionsAfterRequest = 3

// maxBackoff spares an idle process whose configuration fills half of its budget.
const maxBackoff = 16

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
