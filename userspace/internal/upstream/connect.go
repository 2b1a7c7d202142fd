package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxyproto"
)

// maxSharedHead is the largest head that shares an HTTP/2 connection.
const maxSharedHead = 8 << 10

var errNoStreams = errors.New("the server allows no streams on a new connection")

// A purpose says what a new connection is for.
type purpose struct {
	// pooled connections go on to serve other requests.
	pooled bool
	// upgrade needs HTTP/1.1.
	upgrade bool
}

// expectsHTTP2 reports whether r is likely to travel on a shared connection.
func (s *server) expectsHTTP2(r *message.Request) bool {
	return s.protocol == config.H2C || s.protocol == config.Negotiate && len(r.Upgrade) == 0 && !s.choseHTTP1.Load()
}

// travelsAlone reports whether r needs an HTTP/2 connection of its own. nginx answers a field over
// 8 KiB, or any trailer, by ending the connection, and with it every other client's stream.
func travelsAlone(r *message.Request) bool {
	size := len(r.Method) + len(r.Target) + len(r.Host)
	for _, field := range r.Header.Fields {
		size += len(field.Name) + len(field.Value)
	}
	return size > maxSharedHead || announcesTrailer(r)
}

func announcesTrailer(r *message.Request) bool { return r.Body != nil && r.Header.Has("Trailer") }

// pooled returns an exchange on a connection that is already open, or nil.
func (s *server) pooled(r *message.Request, worker int) *exchange {
	if s.expectsHTTP2(r) {
		if travelsAlone(r) {
			return nil
		}
		return s.shared.of(worker).take()
	}
	if c := s.idle.of(worker).take(); c != nil {
		return c.begin()
	}
	return nil
}

// connect finds r a connection within the call's time for that.
func (s *server) connect(r *message.Request, call *Call) (*exchange, error) {
	if call.Tried != nil {
		defer func(start time.Time) { call.Tried.Connect = time.Since(start) }(time.Now())
	}
	ctx := r.Context()
	if call.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.ConnectTimeout)
		defer cancel()
	}
	// A PROXY header speaks for one client, so its connection can serve no other.
	use := purpose{pooled: s.proxyProtocol == 0, upgrade: len(r.Upgrade) > 0}
	if s.expectsHTTP2(r) && travelsAlone(r) {
		use.pooled = false
	}
	open := func() (*exchange, error) { return s.open(ctx, *call, use) }
	for use.pooled && s.expectsHTTP2(r) {
		if x, err := s.shared.of(call.Worker).takeOrOpen(ctx, open); x != nil || err != nil {
			return x, err
		}
	}
	if use.upgrade {
		return s.openAside(ctx, call, use)
	}
	return open()
}

// openAside is open on a goroutine of its own: a stack that dialing has grown would stay that large
// for as long as the upgraded connection lasts.
func (s *server) openAside(ctx context.Context, call *Call, use purpose) (x *exchange, err error) {
	copied, panicked := *call, make(chan any)
	go func() {
		defer func() { panicked <- recover() }()
		x, err = s.open(ctx, copied, use)
	}()
	if cause := <-panicked; cause != nil {
		panic(cause) // here it ends only the client's connection
	}
	return x, err
}

// open makes a new connection, and returns its first exchange.
func (s *server) open(ctx context.Context, call Call, use purpose) (*exchange, error) {
	born := s.newAge()
	conn, err := s.dial(ctx, call)
	if err != nil {
		return nil, err
	}
	multiplexed := s.protocol == config.H2C
	if s.secure {
		if conn, multiplexed, err = s.handshake(ctx, conn, use); err != nil {
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
	}
	if multiplexed {
		return s.startHTTP2(ctx, conn, call.Worker, use, born)
	}
	c := &connection{ClientConn: http1.NewClientConn(conn), server: s, age: born}
	if use.pooled {
		c.home = s.idle.of(call.Worker)
	}
	return c.begin(), nil
}

func (s *server) dial(ctx context.Context, call Call) (net.Conn, error) {
	conn, err := s.reach(ctx)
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
	settings, offered := s.tls, s.protocol == config.Negotiate && !use.upgrade
	if offered {
		settings = settings.Clone()
		settings.NextProtos = []string{"h2", "http/1.1"}
	}
	secure, err := tls.Client(ctx, conn, settings)
	if err != nil {
		return nil, false, err
	}
	multiplexed = secure.ConnectionState().NegotiatedProtocol == "h2"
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
		return nil, errNoStreams
	}
	c := &sharedConn{ClientConn: client, server: s, users: 1, age: born}
	if use.pooled {
		s.shared.of(worker).add(c)
	}
	return &exchange{carrier: c}, nil
}
