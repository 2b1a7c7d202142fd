package service

import (
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/engine"
)

// unroutedStall bounds the silence of an exchange until a route sets its own timeout.
const unroutedStall = time.Minute

// A listener serves one address for as long as the configuration has it. Its connections outlive a
// reload: each request goes to the site that is current when it arrives.
type listener struct {
	service *service
	sockets *engine.Listener
	adopted int // how many of the address's sockets it has
	http1   *http1.Server
	http2   *http2.Server
	site    atomic.Pointer[site]
}

func (s *service) newListener(files []*os.File) (*listener, error) {
	sockets, err := s.engine.Adopt(files...)
	if err != nil {
		return nil, err
	}
	l := &listener{service: s, sockets: sockets, adopted: len(files)}
	l.http2 = &http2.Server{Handler: l, Refused: l.refused, Abused: l.abused, Panicked: l.panicked}
	l.http1 = &http1.Server{Handler: l, Refused: l.refused, PriorKnowledge: l.http2.ServeConn}
	return l, nil
}

// adopt takes the sockets that the address has gained.
func (l *listener) adopt(files []*os.File) error {
	if len(files) <= l.adopted {
		return nil
	}
	if err := l.sockets.Add(files[l.adopted:]...); err != nil {
		return err
	}
	l.adopted = len(files)
	return nil
}

// serve switches to a site, and starts accepting if it is the first.
func (l *listener) serve(next *site) {
	timeouts := http1.Timeouts{Header: next.timeouts.Header, Idle: next.timeouts.Idle, Stall: unroutedStall}
	l.http1.SetTimeouts(timeouts)
	l.http2.SetTimeouts(http2.Timeouts(timeouts))
	if l.site.Swap(next) == nil {
		go l.sockets.Serve(l.serveConnection) //nolint:errcheck // it ends only because the listener is closed
	}
}

// drain stops accepting, and asks clients to take their next requests elsewhere.
func (l *listener) drain() {
	l.sockets.Close()
	l.http1.Drain()
	l.http2.Drain()
}

// close is drain that waits for no idle connection. Requests in progress finish.
func (l *listener) close() {
	l.sockets.Close()
	l.http1.CloseIdle()
	l.http2.CloseIdle()
}

func (l *listener) serveConnection(conn *engine.Conn) {
	if !l.service.gate.admit(conn) {
		return
	}
	defer l.service.gate.leave(conn)
	current := l.site.Load()
	// How a client's connection ends is no fault of ours.
	switch opened, protocol := l.open(conn, current); {
	case opened == nil, protocol == "acme-tls/1": // ACME's handshake is all that it has to say
	case current.streams != nil:
		current.streams(opened)
	case protocol == "h2":
		_ = l.http2.ServeConn(opened)
	default:
		_ = l.http1.ServeConn(opened)
	}
}

// Serve answers a request by the current site.
func (l *listener) Serve(w message.ResponseWriter, r *message.Request) {
	l.site.Load().handler.Serve(w, r)
}

func (l *listener) refused(peer *message.Peer, refusal *message.Refusal) {
	l.service.refused.Add(1)
	l.service.abuse.noteRefusal(peer.Remote.Addr(), refusal)
	if !refusal.InBody { // the router logs the requests that reach it
		l.site.Load().logRefusal(peer, refusal.Status)
	}
}

func (l *listener) abused(peer *message.Peer, kind string) {
	l.service.abuse.note(peer.Remote.Addr(), kind)
}

func (l *listener) panicked(value any) {
	l.service.streamPanics.Add(1)
	l.service.logger.Error("an HTTP/2 handler panicked", "panic", value, "stack", string(debug.Stack()))
}
