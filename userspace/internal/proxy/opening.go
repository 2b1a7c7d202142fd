package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/proxy/proxyproto"
)

// open runs what comes before the site's protocol, under one header timeout: the PROXY protocol, then TLS. It
// returns the protocol that TLS chose, or no connection if the client got no further.
func (l *listener) open(conn clientConn, current *site) (opened net.Conn, protocol string) {
	if !current.proxyProtocol && current.tls == nil {
		return conn, ""
	}
	if current.timeouts.Header > 0 {
		_ = conn.SetDeadline(time.Now().Add(current.timeouts.Header)) // the reads report a dead connection
		defer conn.SetDeadline(time.Time{})                           //nolint:errcheck // likewise
	}
	var transport stream.Conn = conn
	if current.proxyProtocol {
		if transport = l.relay(conn, current); transport == nil {
			return nil, ""
		}
	}
	if current.tls == nil {
		return transport, ""
	}
	return l.secure(transport, current)
}

// relay reads the PROXY header of a trusted peer. The directory of a Unix socket says who is trusted.
func (l *listener) relay(conn clientConn, current *site) stream.Conn {
	gate, peer := l.process.gate, conn.RemoteAddrPort().Addr()
	if peer.IsValid() && !gate.Trusted(peer) {
		gate.evict(conn)
		return nil
	}
	if conn.WaitReadable() != nil {
		return nil // a health check that only connects
	}
	client, local, err := proxyproto.Read(conn)
	switch {
	case err != nil:
		l.process.refused.Add(1)
		return nil
	case !client.IsValid():
		return conn // the proxy speaks for itself
	case !gate.admitRelayed(conn, relayedClient{client.Addr(), current.streams != nil}):
		return nil
	}
	return &relayedConn{clientConn: conn, client: client, local: local}
}

func (l *listener) secure(transport stream.Conn, current *site) (net.Conn, string) {
	// Browsers open connections that they never use, so silence is no abuse.
	if transport.WaitReadable() != nil {
		return nil, ""
	}
	client, _ := stream.Addresses(transport)
	// Shutdown aborts the connection, so the handshake need not watch the context.
	session, err := tls.Server(context.Background(), transport, current.tls)
	if err != nil {
		l.process.abuse.noteHandshake(client.Addr(), err)
		return nil, ""
	}
	return session, negotiated(session)
}

// negotiated is kept out of line so that its large frame is not under the handshake's waits.
//
//go:noinline
func negotiated(session *tls.Conn) string { return session.ConnectionState().NegotiatedProtocol }

// A relayedConn has the addresses that a PROXY header gave.
type relayedConn struct {
	clientConn
	client, local netip.AddrPort
}

func (c *relayedConn) RemoteAddrPort() netip.AddrPort { return c.client }
func (c *relayedConn) LocalAddrPort() netip.AddrPort  { return c.local }
func (c *relayedConn) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(c.client) }
func (c *relayedConn) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(c.local) }

// Unwrap lets a relay splice from the socket.
func (c *relayedConn) Unwrap() stream.Conn { return c.clientConn }
