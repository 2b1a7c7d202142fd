package budget

import (
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/bans"
)

// meanHold is how long a client that gave way is held to its share. The time varies by half, so that a
// crowd does not come back all at once.
const meanHold = 10 * time.Second

// A share keeps a client that gave way from taking it all again before the next round. It is still
// served: each connection or holder of its own that ends makes room for another.
type share struct {
	connections, holders atomic.Int32 // how many more it may have; negative until those that were shed are gone
	until                time.Time
}

// shares is never changed once it is published.
type shares map[netip.Prefix]*share

// shareOf returns nil for a client that may have what it likes.
func (b *Budget) shareOf(client netip.Addr) *share {
	if all := b.shares.Load(); all != nil {
		return (*all)[bans.Source(client)]
	}
	return nil
}

// holdToShares gives a share to the client of each chosen entry, and ends the shares that have had
// their time. The chosen are marked as leaving, and have not been shed yet.
func (b *Budget) holdToShares(census []Entry, chosen []*Entry, now time.Time) {
	next := shares{}
	for _, e := range chosen {
		if source := bans.Source(e.Client); e.Client.IsValid() && next[source] == nil {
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
	type count struct{ connections, entries int32 }
	kept := map[*share]count{}
	for i := range census {
		e := &census[i]
		switch s := all[bans.Source(e.Client)]; {
		case s == nil, e.Lingering: // its end will give nothing back
		case e.Leaving && e.Connection:
			s.connections.Add(-1)
		case e.Leaving:
			s.holders.Add(-1)
		case e.Connection:
			kept[s] = count{kept[s].connections + 1, kept[s].entries + 1}
		default:
			kept[s] = count{kept[s].connections, kept[s].entries + 1}
		}
	}
	for _, s := range all {
		s.holders.Add(max(kept[s].entries/16, 1))
		if kept[s].connections == 0 {
			s.connections.Add(1)
		}
	}
}
