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
)

// ErrShed is why a holder's work ends.
var ErrShed = errors.New("memory or descriptors ran short, and this work gave way")

// A Budget belongs to the process, and outlives configurations. The zero value refuses nobody until
// it is kept; see Keep.
type Budget struct {
	shares  atomic.Pointer[shares] // nil unless somebody has given way
	ledger  ledger
	refused atomic.Uint64
}

// Connect reports whether the client may have one more connection. If so, Disconnect must follow.
func (b *Budget) Connect(client netip.Addr) bool {
	s := b.shareOf(client)
	if s == nil || s.connections.Add(-1) >= 0 {
		return true
	}
	s.connections.Add(1)
	return b.refuse()
}

// Disconnect says that a connection of the client has ended.
func (b *Budget) Disconnect(client netip.Addr) {
	if s := b.shareOf(client); s != nil {
		s.connections.Add(1)
	}
}

// Open lists a holder until its ticket is closed. The client is the derived address, and is not valid
// for a trusted proxy that names none.
func (b *Budget) Open(worker int, client netip.Addr, holder Holder) Ticket {
	if s := b.shareOf(client); s != nil {
		s.holders.Add(-1)
	}
	page := b.ledger.Of(worker)
	return Ticket{b, page, page.write(client, holder)}
}

// Admits reports whether the holder that the client has just opened is within its share.
func (b *Budget) Admits(client netip.Addr) bool {
	s := b.shareOf(client)
	return s == nil || s.holders.Load() >= 0 || b.refuse()
}

// AdmitsMore reports whether a holder that is at work for the client may take on more.
func (b *Budget) AdmitsMore(client netip.Addr) bool { return b.shareOf(client) == nil || b.refuse() }

func (b *Budget) refuse() (admitted bool) {
	b.refused.Add(1)
	return false
}

// A Ticket is a holder's place in the ledger.
type Ticket struct {
	budget *Budget
	page   *page
	index  int32
}

// Close takes the holder off the ledger. It must be called once, without a lock that the holder's
// methods take. The zero ticket has no holder.
func (t Ticket) Close() {
	if t.page == nil {
		return
	}
	if s := t.budget.shareOf(t.page.erase(t.index)); s != nil {
		s.holders.Add(1)
	}
}

// HandOver gives the place to another holder, which goes on with the same work. The last is not called again.
func (t Ticket) HandOver(next Holder) { t.page.replace(t.index, next) }

// AppendHolders adds an entry for each holder that is listed.
func (b *Budget) AppendHolders(entries []Entry) []Entry { return b.ledger.appendTo(entries) }
