package upstream

import (
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/shard"
)

// A group's turns follow one rotation for as long as requests choose one at a time, which is the only
// case in which anybody can tell their order. Once two meet, each worker follows a rotation of its own
// until the next sweep, and so writes nothing that another reads. No rotation is ever reset, so each
// stays within a round of the weights.
type turns struct {
	crowded atomic.Bool
	own     perWorker[rotation]
	common  shard.Apart[rotation]
}

// A rotation is smooth weighted round robin: each candidate earns its weight, and the richest pays for
// all. A heavy server's turns are thus spread among the others'.
type rotation struct {
	mu      sync.Mutex
	credits []int // by member; nil before the first turn
}

func (g *Group) nextTurn(candidates []*member, worker int) *member {
	if t := &g.turns; !t.crowded.Load() {
		if common := &t.common.Value; common.mu.TryLock() {
			defer common.mu.Unlock()
			return common.next(candidates, 0, len(g.members))
		}
		t.crowded.Store(true)
	}
	own := g.turns.own.of(worker)
	own.mu.Lock()
	defer own.mu.Unlock()
	return own.next(candidates, worker%len(candidates), len(g.members))
}

// next settles ties from the first candidate on, so that the workers do not all start at one server.
// It needs the lock.
func (r *rotation) next(candidates []*member, first, members int) *member {
	if r.credits == nil {
		r.credits = shard.Slice[int](members)
	}
	richest, earned := candidates[first], 0
	for _, part := range [...][]*member{candidates[first:], candidates[:first]} {
		for _, m := range part {
			r.credits[m.index] += m.weight
			earned += m.weight
			if r.credits[m.index] > r.credits[richest.index] {
				richest = m
			}
		}
	}
	r.credits[richest.index] -= earned
	return richest
}

func (t *turns) sweep() { t.crowded.Store(false) }
