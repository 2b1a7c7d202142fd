// Package budget keeps the engine process within its memory and its descriptors.
//
// What is in use is measured, not added up: Go's runtime and the kernel know it. So work pays only for
// a line in its worker's page of the ledger. Near exhaustion one goroutine takes a census of who holds
// what, and the heaviest give way.
package budget

import (
	"errors"
	"net/netip"
	"sync/atomic"

	"github.com/cutwater/cutwater/userspace/internal/bans"
)

// ErrShed is why a holder's work ends.
var ErrShed = errors.New("memory or descriptors ran short, and this work gave way")

// A Budget belongs to the process, and outlives configurations. The zero value refuses nobody until
// it is kept; see Keep.
type Budget struct {
	heavy   atomic.Pointer[map[netip.Prefix]bool] // nil unless somebody is refused
	_       [56]byte                              // every request reads that line, so nothing else is on it
	ledger  ledger
	refused atomic.Uint64
}

// Admits reports whether the client may have more. If not, it counts a refusal.
func (b *Budget) Admits(client netip.Addr) bool {
	if heavy := b.heavy.Load(); heavy != nil && (*heavy)[bans.Source(client)] {
		b.refused.Add(1)
		return false
	}
	return true
}

// Open lists a holder until its ticket is closed. The client is the derived address, and is not valid
// for a trusted proxy that names none.
func (b *Budget) Open(worker int, client netip.Addr, holder Holder) Ticket {
	return b.ledger.open(worker, client, holder)
}

// AppendHolders adds an entry for each holder that is listed.
func (b *Budget) AppendHolders(entries []Entry) []Entry { return b.ledger.appendTo(entries) }

// refuse replaces the clients that get no more.
func (b *Budget) refuse(heavy map[netip.Prefix]bool) {
	if len(heavy) > 0 {
		b.heavy.Store(&heavy)
	} else if b.heavy.Load() != nil {
		b.heavy.Store(nil)
	}
}
