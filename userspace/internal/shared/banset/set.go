// Package banset holds what both processes know of bans: which prefixes are banned, and until when.
package banset

import (
	"hash/maphash"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// Forever stands for the expiry of a ban that has none.
var Forever = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// Source returns what an automatic ban on the address covers: an IPv4 address,
// or the /64 that one IPv6 subscriber can send from. All peers with no address share the zero prefix.
func Source(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64))
	return prefix
}

// Settle gives back the memory that work on so many bans has left unused, if they are many.
// An idle process would keep it for minutes.
func Settle(bans int) {
	const many = 20000
	if bans >= many {
		debug.FreeOSMemory()
	}
}

// Entry is the effect on our own listeners of all the bans on one prefix.
type Entry struct {
	Prefix netip.Prefix
	Until  time.Time // zero once the last ban is lifted or has expired
}

// Set tells whether an address is banned. It is the engine's mirror of the
// supervisor's bans, and no larger than they are. The zero value is empty, and
// its methods may be called from any goroutine.
//
// It is a hash table of its own because readers must take no lock, and a sync.Map needs
// three times the memory. A chain is replaced, never changed.
type Set struct {
	chains atomic.Pointer[chains]
	// lengths lists the prefix lengths in use in each family. A list is
	// replaced, never changed.
	lengths [2]atomic.Pointer[[]int]

	mutex  sync.Mutex  // admits one writer, and guards what follows
	counts [2][129]int // prefixes, by family and length
	size   int
}

// chains has a length that is a power of two.
type chains []atomic.Pointer[member]

type member struct {
	prefix netip.Prefix
	until  int64 // Unix time in microseconds, which reach Forever
	next   *member
}

var chainSeed = maphash.MakeSeed()

func (c chains) of(prefix netip.Prefix) *atomic.Pointer[member] {
	address := prefix.Addr().As16()
	return &c[maphash.Bytes(chainSeed, address[:])&uint64(len(c)-1)]
}

func (c chains) add(prefix netip.Prefix, until int64) {
	chain := c.of(prefix)
	chain.Store(&member{prefix, until, chain.Load()})
}

// without returns the rest of a chain, and whether the prefix was in it.
func (m *member) without(prefix netip.Prefix) (rest *member, found bool) {
	switch {
	case m == nil:
		return nil, false
	case m.prefix == prefix:
		return m.next, true
	}
	if rest, found = m.next.without(prefix); !found {
		return m, false
	}
	return &member{m.prefix, m.until, rest}, true
}

// Apply replaces the state of the entries' prefixes.
func (s *Set) Apply(entries []Entry) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	for _, entry := range entries {
		if !entry.Prefix.IsValid() {
			continue
		}
		count := &s.counts[family(entry.Prefix.Addr())][entry.Prefix.Bits()]
		chain := s.fit().of(entry.Prefix)
		rest, known := chain.Load().without(entry.Prefix)
		if known {
			*count--
			s.size--
		}
		if entry.Until.After(now) {
			rest = &member{entry.Prefix, entry.Until.UnixMicro(), rest}
			*count++
			s.size++
		}
		chain.Store(rest)
	}
	for family := range s.counts {
		var lengths []int
		for length, count := range &s.counts[family] {
			if count > 0 {
				lengths = append(lengths, length)
			}
		}
		s.lengths[family].Store(&lengths)
	}
}

// fit returns the chains, after doubling them if they are as many as the members.
func (s *Set) fit() chains {
	var old chains
	if current := s.chains.Load(); current != nil {
		old = *current
	}
	if s.size < len(old) {
		return old
	}
	grown := make(chains, max(2*len(old), 64))
	for i := range old {
		for m := old[i].Load(); m != nil; m = m.next {
			grown.add(m.prefix, m.until)
		}
	}
	s.chains.Store(&grown)
	return grown
}

// Covers reports whether a ban in force covers the address. It costs one
// look-up for each prefix length in use, and neither allocates nor writes.
func (s *Set) Covers(address netip.Addr) bool {
	address = address.Unmap()
	lengths := s.lengths[family(address)].Load()
	if lengths == nil {
		return false
	}
	for _, length := range *lengths {
		prefix, _ := address.Prefix(length)
		for m := s.chains.Load().of(prefix).Load(); m != nil; m = m.next {
			if m.prefix == prefix && m.until > time.Now().UnixMicro() {
				return true
			}
		}
	}
	return false
}

func family(address netip.Addr) int {
	if address.Is4() {
		return 0
	}
	return 1
}
