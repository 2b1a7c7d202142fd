package web

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/relay"
)

// A tunnel is what is left of a request after a 101, or a 200 to CONNECT. It may last for days, so it
// outlives the handler, and refers to nothing of the exchange, the request or the reply.
type tunnel struct {
	router         *Router
	client, server stream.Conn
	guard          *wsframe.Guard // nil unless it carries a WebSocket
	address        netip.Addr     // of the client
	named          bool           // by a trusted proxy
	memory         int            // an estimate, without the connections
	worker         int
	ticket         budget.Ticket
	entry          *accesslog.Entry // nil unless it is logged
	releasePlaces  func()
	// These tell the HTTP server, and the upstream if there is one, that their connections have ended.
	clientEnded, serverEnded func()
}

// newTunnel takes over the client's connection, the request's ticket and its line in the log.
func (x *exchange) newTunnel(client, server stream.Conn) *tunnel {
	t := &tunnel{
		router: x.router, client: client, server: server, worker: x.worker,
		address: x.client.address, named: x.client.named, memory: requestMemory, entry: x.takeEntry(),
	}
	if t.entry != nil { // it keeps parts of the head, which may be large
		head, _ := x.request.Held()
		t.memory += head
	}
	t.clientEnded = x.connection.(message.Detacher).Detach() // only HTTP/1 can be taken over
	t.ticket, x.ticket = x.ticket, budget.Ticket{}
	t.ticket.HandOver(t)
	return t
}

// start takes over the request's places. It may return before the tunnel has ended, or after.
func (t *tunnel) start(x *exchange) {
	t.releasePlaces = x.takePlaces()
	panicked := true
	defer func() {
		if panicked {
			t.releasePlaces()
		}
	}()
	client, server := t.client, t.server
	if t.guard != nil {
		client, server = t.guard.Conns()
	}
	relay.Start(client, server, relay.Options{Stall: x.route.Timeouts.StreamStall}, t.end)
	panicked = false
}

// end counts the bytes as the two bodies. It closes the client's connection last, since draining waits for that.
func (t *tunnel) end(sent, received int64) {
	t.releasePlaces()
	if t.guard != nil {
		t.guard.Stop()
	}
	t.server.Close()
	if t.serverEnded != nil {
		t.serverEnded()
	}
	t.ticket.Close()
	if e := t.entry; e != nil {
		e.Duration, e.BytesSent, e.BytesReceived = time.Since(e.Start), e.BytesSent+sent, e.BytesReceived+received
		t.router.shared.Log.Write(t.worker, e)
	}
	t.client.Close()
	t.clientEnded()
}

func (t *tunnel) noteBreach(breach *wsframe.Breach) { t.router.noteBreach(t.address, breach) }

// Holding implements budget.Holder.
func (t *tunnel) Holding() budget.Holding {
	holding := budget.Holding{Memory: t.memory + t.server.Held(), Descriptors: 1}
	if t.named { // a trusted proxy's connection is now this client's alone
		holding.Memory, holding.Descriptors = holding.Memory+t.client.Held(), 2
	}
	return holding
}

// Shed resets both sides, since a relay that waits for one does not notice the other.
func (t *tunnel) Shed() { _, _ = t.client.Abort(), t.server.Abort() }
