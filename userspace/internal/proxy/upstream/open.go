package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/proxyproto"
)

var (
	errHandshake  = errors.New("TLS handshake")
	errNoStreams  = errors.New("the server allows no streams on a new connection")
	errWantsHTTP1 = errors.New("the server requires HTTP/1.1")
	errNoHTTP2    = errors.New("the server does not offer HTTP/2, and http_version is 2")
)

// A purpose says what a new connection is for.
type purpose struct {
	// pooled connections go on to serve any client.
	pooled bool
	// http1 keeps a server that has the choice from choosing HTTP/2.
	http1 bool
	// withoutALPN offers no protocol, to a server that has refused those on offer.
	withoutALPN bool
}

// open makes a new connection, and returns its first exchange.
func (s *server) open(ctx context.Context, call Call, use purpose) (*exchange, error) {
	born := s.newAge()
	socket, err := s.dial(ctx, call)
	if err != nil {
		return nil, err
	}
	skipTimeWait(socket, true)
	conn, multiplexed := socket, s.protocol == config.H2C
	if s.secure {
		conn, multiplexed, err = s.handshake(ctx, conn, use)
		if refusedALPN(err) && !use.withoutALPN && !s.speaksOnlyHTTP2() {
			use.withoutALPN = true
			return s.open(ctx, call, use)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errHandshake, err)
		}
	}
	if multiplexed {
		share(socket, use.pooled)
		return s.startHTTP2(ctx, conn, call.Worker, use, born)
	}
	if s.protocol == config.FastCGI {
		return s.adopt(s.startFastCGI(conn, use.pooled), socket, call.Worker, use.pooled, born), nil
	}
	return s.adopt(http1.NewClientConn(conn), socket, call.Worker, use.pooled, born), nil
}

// skipTimeWait says whether closing a socket should free its port at once. It is for a server that has
// answered all that it was sent.
func skipTimeWait(socket net.Conn, skip bool) {
	if c, ok := socket.(interface{ SkipTimeWait(skip bool) }); ok {
		c.SkipTimeWait(skip)
	}
}

func share(socket net.Conn, shared bool) {
	if c, ok := socket.(interface{ Share() }); ok && shared {
		c.Share()
	}
}

func (s *server) dial(ctx context.Context, call Call) (net.Conn, error) {
	conn, err := s.base().reach(ctx)
	if err != nil || s.proxyProtocol == 0 {
		return conn, err
	}
	if _, err := conn.Write(proxyproto.Append(nil, s.proxyProtocol, call.Client, call.Local)); err != nil {
		conn.Close()
		return nil, fmt.Errorf("send the PROXY header: %w", err)
	}
	return conn, nil
}

// handshake starts TLS, and remembers which protocol the server chooses when it has the choice.
func (s *server) handshake(ctx context.Context, conn net.Conn, use purpose) (_ net.Conn, multiplexed bool, err error) {
	settings, offered := s.tls, s.protocol == config.Negotiate && !use.http1
	if use.withoutALPN {
		settings = settings.Clone()
		settings.NextProtos = nil
	} else if offered {
		settings = settings.Clone()
		settings.NextProtos = []string{"h2", "http/1.1"}
	}
	secure, err := tls.Client(ctx, conn, settings)
	if err != nil {
		return nil, false, err
	}
	if s.skipVerify {
		secure.TakeCutForEnd() // many appliances end a reply by closing, with no close_notify
	}
	multiplexed = secure.ConnectionState().NegotiatedProtocol == "h2"
	if s.protocol == config.HTTP2 && !multiplexed {
		secure.Close()
		return nil, false, errNoHTTP2
	}
	if offered {
		s.choseHTTP1.Store(!multiplexed)
	}
	return secure, multiplexed, nil
}

func (s *server) startHTTP2(ctx context.Context, conn net.Conn, worker int, use purpose, born age) (*exchange, error) {
	scheme := "http"
	if s.secure {
		scheme = "https"
	}
	client, err := http2.NewClientConn(ctx, conn, scheme)
	if err != nil {
		return nil, fmt.Errorf("start HTTP/2: %w", err)
	}
	if !client.Reserve() {
		client.Close()
		if s.fallsBack(client) {
			return nil, errWantsHTTP1
		}
		return nil, errNoStreams
	}
	c := &sharedConn{ClientConn: client, server: s, users: 1, age: born}
	if use.pooled {
		s.shared.of(worker).add(c)
	}
	return &exchange{carrier: c}, nil
}

// openStream makes a connection that carries no HTTP of ours, so its TLS offers no protocol.
func (s *server) openStream(ctx context.Context, call *Call) (stream.Conn, error) {
	if call.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.ConnectTimeout)
		defer cancel()
	}
	conn, err := s.dial(ctx, *call)
	if err != nil {
		return nil, err
	}
	skipTimeWait(conn, call.probes)
	share(conn, call.shared)
	if !s.secure {
		return stream.From(conn), nil
	}
	settings := s.tls.Clone()
	settings.NextProtos = nil
	secure, err := tls.Client(ctx, conn, settings)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	return secure, nil
}
