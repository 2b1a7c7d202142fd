package service

import (
	"context"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/engine"
)

// unroutedStall bounds the silence of an exchange until a route sets its own timeout.
const unroutedStall = time.Minute

// A listener serves one address for as long as the configuration has it. Its connections outlive a
// reload: each request goes to the site that is current when it arrives.
type listener struct {
	sockets *engine.Listener
	adopted int // how many of the address's sockets it has
	gate    *gate
	server  *http1.Server
	site    atomic.Pointer[site]
}

func (s *service) newListener(files []*os.File) (*listener, error) {
	sockets, err := s.engine.Adopt(files...)
	if err != nil {
		return nil, err
	}
	l := &listener{sockets: sockets, adopted: len(files), gate: s.gate}
	l.server = &http1.Server{Handler: l, Refused: func(*message.Peer, *message.Refusal) { s.refused.Add(1) }}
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
	l.server.SetTimeouts(http1.Timeouts{Header: next.timeouts.Header, Idle: next.timeouts.Idle, Stall: unroutedStall})
	if l.site.Swap(next) == nil {
		go l.sockets.Serve(l.serveConnection) //nolint:errcheck // it ends only because the listener is closed
	}
}

// close gives the address up. Requests in progress finish.
func (l *listener) close() {
	l.sockets.Close()
	l.server.CloseIdle()
}

func (l *listener) serveConnection(conn *engine.Conn) {
	if !l.gate.admit(conn) {
		return
	}
	defer l.gate.leave(conn)
	if secured, err := l.site.Load().secure(conn); err == nil {
		_ = l.server.ServeConn(secured) // how a client's connection ends is no fault of ours
	}
}

// Serve answers a request by the current site.
func (l *listener) Serve(w message.ResponseWriter, r *message.Request) {
	l.site.Load().handler.Serve(w, r)
}

// secure runs the TLS handshake, if the site has one.
func (s *site) secure(conn *engine.Conn) (net.Conn, error) {
	if s.tls == nil {
		return conn, nil
	}
	ctx := conn.Context()
	if s.timeouts.Header > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeouts.Header)
		defer cancel()
	}
	return tls.Server(ctx, conn, s.tls)
}
