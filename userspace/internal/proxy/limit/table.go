package limit

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

// shardSize is how many buckets compete for a place, and share a lock.
const shardSize = 8

// A Table holds the buckets of any number of limits. It never grows, and needs no cleaning: a
// bucket that has filled up again is as good as none, so its place is free.
type Table struct {
	seed   maphash.Seed // secret, so that nobody can choose whom to compete with
	shards []shard
}

// NewTable returns a table with room for about this many buckets, of some 90 bytes each.
func NewTable(buckets int) *Table {
	return &Table{seed: maphash.MakeSeed(), shards: make([]shard, max(buckets/shardSize, 1))}
}

type key struct{ limit, source uint64 }

type shard struct {
	mu      sync.Mutex
	keys    [shardSize]key // apart from the buckets, so that a search reads few cache lines
	buckets [shardSize]bucket
}

type bucket struct {
	fullAt   time.Duration
	interval time.Duration // the cost of a request that fullAt was reckoned with
	requests uint64        // admitted or not, since the bucket was last at rest
	refusals slidingWindow
}

func (t *Table) shardOf(id key) *shard {
	return &t.shards[maphash.Comparable(t.seed, id)%uint64(len(t.shards))]
}

// find returns the key's bucket. A newcomer takes the place of the lightest source, so a flood of
// sources displaces only itself, and cannot hand a heavy client a fresh bucket.
func (s *shard) find(id key, now time.Duration) *bucket {
	for i := range s.keys {
		if s.keys[i] == id {
			b := &s.buckets[i]
			b.requests = b.weight(now)
			return b
		}
	}
	lightest := 0
	for i := 1; i < shardSize; i++ {
		if s.buckets[i].lighter(&s.buckets[lightest], now) {
			lightest = i
		}
	}
	s.keys[lightest], s.buckets[lightest] = id, bucket{}
	return &s.buckets[lightest]
}

// copyOf returns a full bucket for a key that has none.
func (s *shard) copyOf(id key) bucket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.keys[:], id); i >= 0 {
		return s.buckets[i]
	}
	return bucket{}
}

// weight is zero for a bucket at rest: full, and with no refusals to remember.
func (b *bucket) weight(now time.Duration) uint64 {
	if b.fullAt <= now && b.refusals.forgottenAt <= now {
		return 0
	}
	return b.requests
}

// lighter settles a tie against the older bucket, which gives a newcomer time to gain weight.
func (b *bucket) lighter(other *bucket, now time.Duration) bool {
	mine, theirs := b.weight(now), other.weight(now)
	return mine < theirs || mine == theirs && b.fullAt < other.fullAt
}
