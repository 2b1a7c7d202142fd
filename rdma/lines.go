package rdma

import (
	"context"
	"net/netip"
	"sync"
)

// One address gets only a share of a listener, so that its stalled handshakes hold up no other.
const (
	turnsPerAddress    = maxPending / 4
	requestsPerAddress = backlog / 2
)

// slots is a semaphore.
type slots chan struct{}

// take reports false if ctx ends first.
func (s slots) take(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) free() { <-s }

// lines queues each address's requests apart from the others'.
type lines struct {
	mu        sync.Mutex
	byAddress map[netip.Addr]*line
}

type line struct {
	turns  slots
	length int // with those that have a turn
}

// awaitTurn reports false if the address's line is full, or ctx ends. Otherwise leave must be called.
func (l *lines) awaitTurn(ctx context.Context, address netip.Addr) (leave func(), ok bool) {
	turns, length := l.grow(address, 1)
	if length > requestsPerAddress || !turns.take(ctx) {
		l.grow(address, -1)
		return nil, false
	}
	return func() {
		turns.free()
		l.grow(address, -1)
	}, true
}

// grow changes the length of a line, which exists only while it is not empty.
func (l *lines) grow(address netip.Addr, by int) (turns slots, length int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.byAddress[address]
	if found == nil {
		if l.byAddress == nil {
			l.byAddress = map[netip.Addr]*line{}
		}
		found = &line{turns: make(slots, turnsPerAddress)}
		l.byAddress[address] = found
	}
	if found.length += by; found.length == 0 {
		delete(l.byAddress, address)
	}
	return found.turns, found.length
}
