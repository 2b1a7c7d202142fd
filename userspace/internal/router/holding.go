package router

import (
	"errors"
	"net/http"
	"net/netip"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/budget"
)

// requestMemory is about what a request takes before it holds any of a body: its stack and its state.
const requestMemory = 16 << 10

var (
	errOverShare = errors.New("the server is short of room, and this client holds the most")
	errGaveWay   = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "the server is short of room"}
)

// openTicket lists the request with the budget, unless its client is to have no more. It is kept out
// of line so that its frame is not under the request's waits.
//
//go:noinline
func (x *exchange) openTicket() bool {
	client := x.client
	if x.trustedPeer && !x.named {
		client = netip.Addr{}
	}
	if client.IsValid() && !x.router.budget.Admits(client) {
		x.failForNow(errOverShare)
		return false
	}
	x.received = x.request.Body
	x.ticket = x.router.budget.Open(x.worker, client, holder{x})
	return true
}

// A holder is an exchange as the budget sees it. It reads only what stays as it is while the ticket is open.
type holder struct{ x *exchange }

func (h holder) Holding() budget.Holding {
	x := h.x
	held, descriptors := x.request.Held()
	holding := budget.Holding{Memory: requestMemory + held, Descriptors: descriptors}
	if awaited := x.awaited.Load(); awaited != nil {
		holding.Awaits = awaited.name
	}
	// A trusted proxy's connection is its client's for as long as it carries nothing else.
	if own, alone := x.connection.(stream.Holder); alone && x.named {
		holding.Memory, holding.Descriptors = holding.Memory+own.Held(), holding.Descriptors+1
	}
	return holding
}

// Shed has a request answered with 503 if it still can be.
func (h holder) Shed() {
	x := h.x
	if x.awaited.Load() != nil && x.request.Err() == nil {
		x.request.Cancel(errGaveWay)
		if x.received != nil {
			x.received.Interrupt()
		}
	} else if connection, can := x.connection.(message.Cutter); can {
		connection.Cut(budget.ErrShed)
	}
	if server := x.tunnel.Load(); server != nil { // a relay that waits for it does not notice the client
		_ = (*server).Abort()
	}
}
