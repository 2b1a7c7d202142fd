package upstream

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// A Group is the servers of one upstream. Any goroutine may use it.
type Group struct {
	servers []*server
	turns   atomic.Uint64
}

// A Call tunes one round trip.
type Call struct {
	message.CallOptions
	// Worker chooses the pool. It is the index of the worker that the request arrived on.
	Worker int
	// ConnectTimeout bounds each attempt to connect, with its TLS handshake. Zero means none.
	ConnectTimeout time.Duration
	// Client is hashed to choose a server. With Local, where it connected to, it makes a PROXY header.
	Client, Local netip.AddrPort
	// Tried, if set, is given the last attempt.
	Tried *Attempt
}

// An Attempt is what the access log tells of a round trip.
type Attempt struct {
	Server string
	// Connect is zero on a pooled connection. Head runs from the start of the attempt.
	Connect, Head time.Duration
	// Status is zero if no head came.
	Status int
}

// RoundTrip sends r to the server whose turn it is. While the request has reached no server, it goes
// on to the next, trying each once. The error is that of the last one.
func (g *Group) RoundTrip(r *message.Request, call Call) (message.Reply, error) {
	first := g.nextTurn()
	for tried := 1; ; tried++ {
		server := g.servers[(first+tried-1)%len(g.servers)]
		reply, unsent, err := server.roundTrip(r, call)
		if err == nil {
			return reply, nil
		}
		server.noteFailure(r, err)
		if !unsent || tried == len(g.servers) || r.Err() != nil {
			return nil, err
		}
	}
}

func (g *Group) nextTurn() int {
	if len(g.servers) == 1 {
		return 0 // spares the workers a write to shared memory
	}
	return int((g.turns.Add(1) - 1) % uint64(len(g.servers)))
}
