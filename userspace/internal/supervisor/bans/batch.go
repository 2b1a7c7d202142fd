package bans

import (
	"fmt"
	"hash/maphash"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A Batch gathers the bans of one transaction, in the form that the table keeps them in.
type Batch struct {
	limit   int
	packer  packer
	records []record

	// keys has a hash of each prefix and origin, which takes a third of their memory.
	// Two that collide only make the room that the batch needs seem smaller by one.
	keys map[uint64]struct{}
	seed maphash.Seed
}

// NewBatch returns an empty Batch for Ban.
func (s *Store) NewBatch() *Batch {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return &Batch{limit: max(s.capacity, s.table.count), keys: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
}

// Add takes a normalized ban. It fails with ErrFull as soon as the batch could not fit in any
// state of the table, so that the rest need not be read.
func (b *Batch) Add(ban report.Ban) error {
	r := b.packer.pack(ban)
	if r.repeat = b.has(r); !r.repeat && len(b.keys) == b.limit {
		return fmt.Errorf("%w: these are more than the %d bans that it can hold, so nothing was banned; raise firewall.max_bans, or ban fewer",
			ErrFull, b.limit)
	}
	b.keys[b.key(r)] = struct{}{}
	b.records = append(b.records, r)
	return nil
}

// Len counts the calls of Add that succeeded.
func (b *Batch) Len() int { return len(b.records) }

// All yields the bans in the order in which they were added.
func (b *Batch) All(yield func(report.Ban) bool) {
	for _, r := range b.records {
		if !yield(r.ban()) {
			return
		}
	}
}

func (b *Batch) has(r record) bool {
	_, found := b.keys[b.key(r)]
	return found
}

func (b *Batch) key(r record) uint64 {
	type key struct {
		prefix netip.Prefix
		origin string
	}
	return maphash.Comparable(b.seed, key{r.prefix, r.origin})
}
