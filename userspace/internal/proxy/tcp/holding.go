package tcp

import (
	"context"
	"sync"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

// sessionMemory is about what a session takes before it holds a byte: two stacks and its state.
const sessionMemory = 16 << 10

// A holder is a session's side towards its server, as the budget sees it. The client's connection is
// counted with all others. The holder stands in for that while a server is sought, to end the search.
type holder struct {
	stream.Conn
	upstream string
	ctx      context.Context
	cancel   context.CancelCauseFunc

	mu     sync.Mutex
	server stream.Conn // nil until connected
}

func newHolder(client stream.Conn, upstream string) *holder {
	h := &holder{Conn: client, upstream: upstream}
	h.ctx, h.cancel = context.WithCancelCause(client.Context())
	return h
}

func (h *holder) Context() context.Context { return h.ctx }

func (h *holder) connected(server stream.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.server = server; h.ctx.Err() != nil {
		_ = server.Abort() // it fails only if the connection has ended anyway
	}
}

func (h *holder) Holding() budget.Holding {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.server == nil {
		return budget.Holding{Memory: sessionMemory, Descriptors: 1, Awaits: h.upstream}
	}
	return budget.Holding{Memory: sessionMemory + h.server.Held(), Descriptors: 1}
}

// Shed resets both sides, since a relay that waits for one does not notice the other.
func (h *holder) Shed() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cancel(budget.ErrShed)
	_ = h.Abort() // it fails only if the connection has ended anyway
	if h.server != nil {
		_ = h.server.Abort()
	}
}
