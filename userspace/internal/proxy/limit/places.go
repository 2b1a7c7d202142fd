package limit

import (
	"hash/maphash"
	"net/netip"
	"sync"
)

const placeShards = 64

// Places counts what each source has under way, for any number of limits. It has an entry only while
// a place is held, so whatever bounds requests and connections bounds it too, and it need never evict.
// Any goroutine may use it.
type Places struct {
	seed   maphash.Seed
	shards [placeShards]placeShard
}

type placeShard struct {
	mu    sync.Mutex
	taken map[key]int
	_     [48]byte // a cache line each
}

// NewPlaces returns places that are all free.
func NewPlaces() *Places { return &Places{seed: maphash.MakeSeed()} }

type place struct {
	shard *placeShard
	id    key
}

// Held are the places of one request or connection. The zero value holds none.
type Held []place

func (p *Places) find(name string, client netip.Addr) place {
	id := key{limit: maphash.String(p.seed, name), source: sourceOf(client)}
	return place{&p.shards[maphash.Comparable(p.seed, id)%placeShards], id}
}

// Take adds a place to held, unless the client already has the most under this name.
func (p *Places) Take(name string, client netip.Addr, most int, held *Held) bool {
	at := p.find(name, client)
	at.shard.mu.Lock()
	defer at.shard.mu.Unlock()
	if at.shard.taken[at.id] >= most {
		return false
	}
	if at.shard.taken == nil {
		at.shard.taken = map[key]int{}
	}
	at.shard.taken[at.id]++
	*held = append(*held, at)
	return true
}

// Taken returns how many places the client has under this name.
func (p *Places) Taken(name string, client netip.Addr) int {
	at := p.find(name, client)
	at.shard.mu.Lock()
	defer at.shard.mu.Unlock()
	return at.shard.taken[at.id]
}

// Release gives the places back, and keeps the list's memory.
func (h *Held) Release() {
	for _, at := range *h {
		at.shard.mu.Lock()
		if at.shard.taken[at.id]--; at.shard.taken[at.id] == 0 {
			delete(at.shard.taken, at.id)
		}
		at.shard.mu.Unlock()
	}
	*h = (*h)[:0]
}
