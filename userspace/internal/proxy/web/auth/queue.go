package auth

import (
	"context"
	"hash/maphash"
	"net/netip"
	"runtime"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

const (
	lanes   = 256
	maxWait = 10 * time.Second
)

// hashing is shared by all routes and configurations, as the processors are.
var hashing = newQueue(max(1, runtime.GOMAXPROCS(0)/2))

// A queue shares a few slots among clients. Each client has a lane, and only the first of each lane
// waits for a slot: however many guesses one client sends, another waits behind one of them.
type queue struct {
	seed  maphash.Seed
	lanes [lanes]chan struct{}
	slots chan struct{}
}

func newQueue(slots int) *queue {
	q := &queue{seed: maphash.MakeSeed(), slots: make(chan struct{}, slots)}
	for i := range q.lanes {
		q.lanes[i] = make(chan struct{}, 1)
	}
	return q
}

// run calls work in the client's turn, unless ctx ends or maxWait passes first.
func (q *queue) run(ctx context.Context, client netip.Addr, work func()) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for _, stage := range []chan struct{}{q.lane(client), q.slots} {
		select {
		case stage <- struct{}{}:
			defer func() { <-stage }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	work()
	return nil
}

// lane takes an IPv6 /64 for one client.
func (q *queue) lane(client netip.Addr) chan struct{} {
	return q.lanes[maphash.Comparable(q.seed, banset.Source(client))%lanes]
}
