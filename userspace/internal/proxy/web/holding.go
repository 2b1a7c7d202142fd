package web

import (
	"net/http"
	"net/netip"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

// requestMemory is about what a request takes before it holds any of a body: its stack and its state.
const requestMemory = 16 << 10

var errGaveWay = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "the server is short of room"}

// openTicket lists the request with the budget, and reports whether its client may have more. It is kept
// out of line so that its frame is not under the request's waits.
//
//go:noinline
func (x *exchange) openTicket() (admitted bool) {
	client := x.client.address
	if x.client.trustedPeer && !x.client.named {
		client = netip.Addr{}
	}
	x.receivedBody = x.request.Body
	x.ticket = x.router.shared.Budget.Open(x.worker, client, holder{x})
	admitted = x.router.shared.Budget.Admits(client)
	if !admitted {
		x.giveWay()
	}
	return admitted
}

// giveWay answers with no body, which a client that opens no window could make us hold.
func (x *exchange) giveWay() {
	x.head.Header.Add("Retry-After", "1")
	x.reply(errGaveWay.Status, nil)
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
	if own, alone := x.connection.(stream.Holder); alone && x.client.named {
		holding.Memory, holding.Descriptors = holding.Memory+own.Held(), holding.Descriptors+1
	}
	return holding
}

// Shed has a request answered with 503 if it still can be.
func (h holder) Shed() {
	x := h.x
	if x.awaited.Load() != nil && x.request.Err() == nil {
		x.request.Cancel(errGaveWay)
		if x.receivedBody != nil {
			x.receivedBody.Interrupt()
		}
	} else if connection, can := x.connection.(message.Cutter); can {
		connection.Cut(budget.ErrShed)
	}
}
