package engine

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/userspace/engine/internal/resolver"
)

// A Name is the last answer that the dialer's cache has for a host.
type Name struct {
	Host      string
	Addresses []netip.Addr
	// Overdue is how long ago it expired, and negative until it has.
	Overdue time.Duration
}

// Names returns the resolved names, each with up to 32 addresses, for another engine to Remember.
func (e *Engine) Names() (names []Name) {
	for _, answer := range e.names.Answers() {
		names = append(names, Name(answer))
	}
	return names
}

// Remember gives the dialer a name's addresses to use until its resolver answers.
func (e *Engine) Remember(name Name) { e.names.Remember(resolver.Answer(name)) }
