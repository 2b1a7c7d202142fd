package bans

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Forever stands for the expiry of a ban that has none.
var Forever = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// Entry is the effect on our own listeners of all the bans on one prefix.
type Entry struct {
	Prefix netip.Prefix
	Until  time.Time // zero once the last ban is lifted or has expired
}

// Set tells whether an address is banned. It is the engine's mirror of the
// supervisor's bans, and no larger than they are. The zero value is empty, and
// its methods may be called from any goroutine.
type Set struct {
	until sync.Map // netip.Prefix to time.Time
	// lengths lists the prefix lengths in use in each family. A list is
	// replaced, never changed.
	lengths [2]atomic.Pointer[[]int]

	mutex  sync.Mutex  // admits one writer, and guards counts
	counts [2][129]int // prefixes, by family and length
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
		if entry.Until.After(now) {
			if _, known := s.until.Swap(entry.Prefix, entry.Until); !known {
				*count++
			}
		} else if _, known := s.until.LoadAndDelete(entry.Prefix); known {
			*count--
		}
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
		if until, ok := s.until.Load(prefix); ok && until.(time.Time).After(time.Now()) {
			return true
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
