// Under the race detector sync.Pool drops values at random, so purego's calls allocate.
//go:build vm && !nordma && !race

package rdma

import (
	"io"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

func TestSteadyReadsAndWritesDoNotAllocate(t *testing.T) {
	a, b := pair(t)
	message := noise(20 << 10)
	exchange := func() {
		for range 20 { // AllocsPerRun rounds down, and this takes in offers and credit
			check(t, a.SetDeadline(time.Now().Add(patience)))
			must.Get(a.Write(message))
			must.Get(io.ReadFull(b, message))
		}
	}
	exchange()
	if count := testing.AllocsPerRun(10, exchange); count != 0 {
		t.Errorf("%v allocations in 20 messages", count)
	}
}
