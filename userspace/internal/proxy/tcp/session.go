package tcp

import (
	cryptotls "crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/proxy/relay"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A session is one client's connection, from its route's choice to its line in the log.
type session struct {
	*Listener
	conn          stream.Conn
	counters      *counters
	client, local netip.AddrPort
	start         time.Time
	secured       *cryptotls.ConnectionState // nil unless the listener ends TLS

	named      bool // the client has had its chance to name a server
	serverName string
	early      []byte // read to find the name, and owed to the server
	helloError error

	route          *routing.StreamRoute
	places         limit.Held
	attempt        upstream.Attempt
	sent, received int64
}

// Serve relays conn until both directions have ended, and closes it. A connection that reaches no
// server is reset, so that its client cannot take that for the server's own clean close.
func (l *Listener) Serve(conn net.Conn) {
	s := &session{Listener: l, conn: stream.From(conn), start: time.Now()}
	s.counters = l.proxy.counters.Of(l.proxy.shared.Worker(s.conn.Context()))
	s.counters.Connections.Add(1)
	s.counters.Open.Add(1)
	defer s.counters.Open.Add(-1)

	s.client, s.local = stream.Addresses(conn)
	if secure, ok := conn.(*tls.Conn); ok {
		s.noteHandshake(secure)
	}
	status := s.serve()
	if status == http.StatusOK {
		s.conn.Close()
	} else {
		_ = s.conn.Abort() // it fails only if the connection has ended anyway
	}
	if l.proxy.shared.Log.Enabled() && !s.route.NoAccessLog {
		s.log(status)
	}
}

// noteHandshake is kept out of line so that its large frame is not under the relay's waits.
//
//go:noinline
func (s *session) noteHandshake(secure *tls.Conn) {
	state := secure.ConnectionState()
	s.named, s.serverName, s.secured = true, normalName(state.ServerName), &state
}

// serve returns the HTTP status that says in the log how far the connection got.
func (s *session) serve() (status int) {
	defer s.places.Release()
	client := s.client.Addr().WithZone("")
	s.route = s.root.Find(&match.Request{Client: client, ServerName: s.awaitName})
	switch {
	case s.helloError != nil:
		return s.refuseHello()
	case !s.route.Allows(client):
		s.counters.Refused.Add(1)
		return http.StatusForbidden
	case s.route.Limits.Charge(client, &s.places) > 0:
		s.counters.Limited.Add(1)
		return http.StatusTooManyRequests
	case s.route.Upstream == nil:
		s.counters.Unrouted.Add(1)
		return http.StatusNotFound
	}
	return s.carry()
}

// carry connects and relays, and is listed with the budget meanwhile.
func (s *session) carry() (status int) {
	ledger, payer := s.proxy.shared.Budget, s.proxy.shared.Payer(s.client.Addr())
	held := newHolder(s.conn, s.route.Proxy)
	defer held.cancel(nil)
	defer ledger.Open(s.proxy.shared.Worker(held.ctx), payer, held).Close()
	if !ledger.Admits(payer) {
		s.counters.Refused.Add(1)
		return http.StatusServiceUnavailable
	}
	server, err := s.connect(held)
	if err != nil {
		s.counters.Failed.Add(1)
		return statusOf(err)
	}
	defer server.Close()
	sent, received := relay.Run(s.conn, server.Conn, relay.Options{Stall: s.route.Timeouts.StreamStall})
	s.sent, s.received = sent, s.received+received
	s.counters.BytesSent.Add(s.sent)
	s.counters.BytesReceived.Add(s.received)
	return http.StatusOK
}

// awaitName reads the ClientHello, the first time. A client that says nothing within the time has no
// name: it may be waiting for its server to speak.
func (s *session) awaitName() string {
	if s.named {
		return s.serverName
	}
	s.named = true
	if s.helloTimeout > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.helloTimeout)) // the reads report a dead connection
		defer s.conn.SetReadDeadline(time.Time{})                  //nolint:errcheck // likewise
	}
	if !errors.Is(s.conn.WaitReadable(), os.ErrDeadlineExceeded) {
		s.serverName, s.early, s.helloError = readHello(s.conn)
	}
	return s.serverName
}

func (s *session) refuseHello() (status int) {
	switch {
	case errors.Is(s.helloError, os.ErrDeadlineExceeded):
		s.proxy.shared.Mishap(s.client.Addr(), report.AbuseSlowHeaders)
		status = http.StatusRequestTimeout
	case errors.Is(s.helloError, errHelloTooLarge):
		s.proxy.shared.Abused(s.client.Addr(), report.AbuseFailedHandshakes)
		status = http.StatusBadRequest
	default:
		return statusClientLeft
	}
	s.counters.Refused.Add(1)
	return status
}

// connect opens a tunnel, and gives it the bytes that were read ahead.
func (s *session) connect(held *holder) (*upstream.Tunnel, error) {
	ctx, timeouts := s.conn.Context(), &s.route.Timeouts
	server, err := s.route.Upstream.Connect(held, upstream.Call{
		Worker: s.proxy.shared.Worker(ctx), ConnectTimeout: timeouts.Connect, Client: s.client, Local: s.local, Tried: &s.attempt,
	})
	if err != nil {
		return nil, err
	}
	if held.connected(server.Conn); len(s.early) == 0 {
		return server, nil
	}
	if timeouts.StreamStall > 0 {
		_ = server.SetWriteDeadline(time.Now().Add(timeouts.StreamStall)) // the write reports a dead connection
		defer server.SetWriteDeadline(time.Time{})                        //nolint:errcheck // likewise
	}
	if _, err := server.Write(s.early); err != nil {
		_ = server.Abort()
		return nil, err
	}
	s.received, s.early = int64(len(s.early)), nil
	return server, nil
}
