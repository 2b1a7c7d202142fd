package upstream

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/protocols/fastcgi"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

var errAllDrained = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "every server is drained"}

// A Group is the servers of one upstream in one configuration. Any goroutine may use it.
type Group struct {
	name    string
	balance string
	members []*member
	fastCGI bool
	turns   turns

	needs   *Needs
	byToken map[token]*member // nil unless it is sticky
	retryOn []config.Range

	queue       *queue
	kind        string // config.ProtocolHTTP, ProtocolTCP or ProtocolRPC
	maxRequests int    // on each member; zero for any number
	waiting     config.Queue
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
	// Params, if set, are variables for a FastCGI server. It is a pointer to keep a request's stack small.
	Params *[]fastcgi.Param
	// Steering is for a group that has Needs. Without it, the request is taken to have no cookie, key or host.
	Steering *Steering
	// Subrequest marks a request that the proxy makes about the client's. The two never share a sign-in.
	Subrequest bool

	hasOthers bool // another FastCGI server is up, and has not been tried
	signsIn   bool // the request's credentials may authenticate its connection
	probes    bool // the connection carries nothing of a client's
	shared    bool // the connection will carry many clients' calls
}

// An Attempt is what the access log tells of a round trip.
type Attempt struct {
	Server string
	// Connect is zero on a pooled connection. Head runs from the start of the attempt.
	Connect, Head time.Duration
	// Status is zero if no head came.
	Status int
}

// MaySpeakHTTP1 is false only if every server is certain to get HTTP/2.
func (g *Group) MaySpeakHTTP1() bool {
	for _, m := range g.members {
		if !m.server.speaksOnlyHTTP2() {
			return true
		}
	}
	return false
}

// SpeaksPlainHTTP1 reports whether every server gets HTTP/1.1 without TLS.
func (g *Group) SpeaksPlainHTTP1() bool {
	for _, m := range g.members {
		if m.server.secure || g.fastCGI || m.server.speaksOnlyHTTP2() {
			return false
		}
	}
	return true
}

// RoundTrip sends r to the server that its client has signed in to, or else that the balance chooses.
// While the request has reached no server, it goes on to the next, trying each once, and likewise after a
// reply that retry_on lists. If none answers, the error is that of the last one, or a *message.Refusal
// if all are drained or busy.
func (g *Group) RoundTrip(r *message.Request, call Call) (reply message.Reply, err error) {
	call.signsIn = !g.fastCGI && signsIn(r)
	if call.signsIn || pinsOf(r.Peer) != nil {
		reply, err = g.tryPinnedFirst(r, &call)
	} else {
		reply, err = g.tryEach(r, &call)
	}
	if err != nil {
		dropReplay(r)
	}
	return reply, err
}

// tryEach and what it calls share one Call: copies would push a request past a 4 KiB stack, which its
// connection keeps while it idles.
func (g *Group) tryEach(r *message.Request, call *Call) (message.Reply, error) {
	var err error = errAllDrained
	var course retry
	tried, host := make([]*member, 0, 1), r.Host
	for {
		var m *member
		var load *load
		if m, load, tried = g.admitRequest(r, call, tried, &err); m == nil {
			return course.end(r, call, err)
		}
		call.hasOthers = g.fastCGI && len(g.members) > 1 && g.hasHealthy(tried)
		x, failed := m.roundTrip(r, call, nil)
		if x != nil {
			x.member, x.load = m, load
			if g.byToken == nil && g.retryOn == nil || g.settles(x, call, tried, &course) {
				return x, nil
			}
			r.Host = host
			continue
		}
		m.leave(load)
		r.Host = host // a request without one was given that server's
		if err = failed.err; !failed.unsent || r.Err() != nil {
			return course.end(r, call, err)
		}
	}
}

// admitRequest is kept out of line so that its arguments take no room under the round trip.
//
//go:noinline
func (g *Group) admitRequest(r *message.Request, call *Call, tried []*member, refusal *error) (*member, *load, []*member) {
	return g.admitNext(requestRoom{r}, call, tried, refusal)
}
