//go:build !vm || nordma

package rdma

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"testing"

	"github.com/cutwater/cutwater/rdma/internal/rsocket"
)

// A memoryLink stands in for a device where there is none. With the tag vm, the same tests run on a
// real one.
type memoryLink struct {
	memory rsocket.Memory
	peer   *memoryLink
	wake   chan struct{}

	mu   *sync.Mutex // shared with the peer
	done []completion
	cut  bool
}

func pair(t testing.TB) (a, b *Conn) {
	var mu sync.Mutex
	newLink := func() *memoryLink {
		memory := rsocket.Memory{Inbound: make([]byte, rsocket.MemorySize), Outbound: make([]byte, rsocket.MemorySize)}
		return &memoryLink{memory: memory, wake: make(chan struct{}, 1), mu: &mu}
	}
	first, second := newLink(), newLink()
	first.peer, second.peer = second, first
	connect := func(l *memoryLink) *Conn {
		address := netip.MustParseAddrPort("198.18.0.1:1")
		return owned(t, newConn(context.Background(), l, rsocket.NewSession(l.memory, l.peer.memory.Hello()), address, address))
	}
	return connect(first), connect(second)
}

func (l *memoryLink) post(batch []rsocket.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return
	}
	for _, w := range batch {
		copy(l.peer.memory.Inbound[w.Address:][:w.Length], l.memory.Outbound[w.Offset:])
		if !w.Probe {
			l.peer.done = append(l.peer.done, completion{immediate: w.Immediate, length: uint32(w.Length)})
		}
	}
	l.done = append(l.done, completion{acknowledgement: true})
	l.wakeBoth()
}

func (l *memoryLink) wakeBoth() {
	for _, wake := range []chan struct{}{l.wake, l.peer.wake} {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

func (l *memoryLink) wait(ctx context.Context) ([]completion, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.wake:
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	done := l.done
	if l.done = nil; l.cut {
		return done, errors.New("the link was cut")
	}
	return done, nil
}

func (l *memoryLink) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut, l.peer.cut = true, true
	l.wakeBoth()
	return nil
}
