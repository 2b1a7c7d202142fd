package budget

import (
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

// meanHold is how long a client that gave way is held to its share. The time varies by half, so that a
// crowd does not come back all at once.
const meanHold = 10 * time.Second

// A share keeps a client that gave way from taking it all again before the next round. It is still
// served: each connection or holder of its own that ends makes room for another.
type share struct {
	connections, holders atomic.Int32 // how many more it may have; negative until those that were shed are gone
	most                 usage
	until                time.Time
}

type usage struct{ connections, holders int32 }

// shares is never changed once it is published.
type shares map[netip.Prefix]*share

// shareOf returns nil for a client that may have what it likes.
func (b *Budget) shareOf(client netip.Addr) *share {
	if all := b.shares.Load(); all != nil {
		return (*all)[banset.Source(client)]
	}
	return nil
}

// holdToShares gives a share to the client of each chosen entry, and ends the shares that have had
// their time. The chosen are marked as leaving, and have not been shed yet.
func (b *Budget) holdToShares(census []Entry, chosen []*Entry, now time.Time) {
	next := shares{}
	for _, e := range chosen {
		if source := banset.Source(e.Client); e.Client.IsValid() && next[source] == nil {
			next[source] = &share{until: now.Add(meanHold/2 + rand.N(meanHold))}
		}
	}
	next.size(census)
	if last := b.shares.Load(); last != nil {
		for source, s := range *last {
			if next[source] == nil && now.Before(s.until) {
				next[source] = s
			}
		}
	}
	if len(next) > 0 {
		b.shares.Store(&next)
	} else if b.shares.Load() != nil { // a store would take the line from every worker's cache
		b.shares.Store(nil)
	}
}

// size lets each client keep what stays of it, and at least one connection. It may have a sixteenth
// more holders, or one, since its idle connections would otherwise be of no use.
func (all shares) size(census []Entry) {
	staying, leaving := all.count(census)
	for _, s := range all {
		kept := staying[s]
		s.most = usage{max(kept.connections, 1), kept.holders + max((kept.connections+kept.holders)/16, 1)}
		s.connections.Store(s.most.connections - kept.connections - leaving[s].connections)
		s.holders.Store(s.most.holders - kept.holders - leaving[s].holders)
	}
}

// recount gives back what has ended between a census and the share that came of it. No Disconnect or
// Close is left to do so, and the client might be refused everything.
func (b *Budget) recount(census []Entry) {
	all := b.shares.Load()
	if all == nil {
		return
	}
	staying, leaving := all.count(census)
	for _, s := range *all {
		raise(&s.connections, s.most.connections-staying[s].connections-leaving[s].connections)
		raise(&s.holders, s.most.holders-staying[s].holders-leaving[s].holders)
	}
}

// raise helps only a client that has no room, since one that has may have used some since the census.
func raise(room *atomic.Int32, least int32) {
	if now := room.Load(); now <= 0 && now < least {
		room.CompareAndSwap(now, min(least, 1))
	}
}

func (all shares) count(census []Entry) (staying, leaving map[*share]usage) {
	staying, leaving = map[*share]usage{}, map[*share]usage{}
	for i := range census {
		e := &census[i]
		s := all[banset.Source(e.Client)]
		if s == nil || e.Lingering { // its end will give nothing back
			continue
		}
		counts := staying
		if e.Leaving {
			counts = leaving
		}
		count := counts[s]
		if e.Connection {
			count.connections++
		} else {
			count.holders++
		}
		counts[s] = count
	}
	return staying, leaving
}
