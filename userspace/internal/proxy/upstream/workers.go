package upstream

import (
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/shard"
)

// A perWorker holds a T for each worker that has asked for one, each on cache lines of its own.
type perWorker[T any] struct {
	growing sync.Mutex
	shards  atomic.Pointer[[]*T] // only ever appended to
}

func (p *perWorker[T]) all() []*T {
	if shards := p.shards.Load(); shards != nil {
		return *shards
	}
	return nil
}

func (p *perWorker[T]) of(worker int) *T {
	if shards := p.all(); worker < len(shards) {
		return shards[worker]
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	grown := p.all()
	for len(grown) <= worker {
		grown = append(grown, &new(shard.Apart[T]).Value)
	}
	p.shards.Store(&grown)
	return grown[worker]
}
