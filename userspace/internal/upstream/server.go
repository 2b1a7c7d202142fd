package upstream

import (
	"context"
	cryptotls "crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A server is one place to send requests to. It lasts for as long as configurations name it.
type server struct {
	pools   *Pools
	url     string
	address config.Address
	tls     *cryptotls.Config // nil for plain HTTP
	idle    idlePool
	log     failureLog
}

// roundTrip tries a pooled connection, then at most one new one: a request that makes the server
// hang up must not use up the whole pool. unsent says that another server may have the request.
func (s *server) roundTrip(r *message.Request, call Call) (reply message.Reply, unsent bool, err error) {
	home := s.idle.of(call.Worker)
	if c := home.take(); c != nil {
		consumed, err := c.send(r, call.CallOptions)
		if err == nil {
			return c, false, nil
		}
		if consumed || r.Err() != nil || !mayRepeat(r, err) {
			return nil, false, err
		}
	}
	conn, err := s.connect(r.Context(), call)
	if err != nil {
		return nil, true, err
	}
	c := &connection{client: http1.NewClientConn(conn), server: s, home: home}
	if consumed, err := c.send(r, call.CallOptions); err != nil {
		return nil, !consumed && errors.Is(err, message.ErrNotSent), err
	}
	return c, false, nil
}

// mayRepeat reports whether a request that failed on a pooled connection can do no harm if sent again.
func mayRepeat(r *message.Request, err error) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		// These are idempotent (RFC 9110, section 9.2.2).
		return errors.Is(err, message.ErrNotSent) || errors.Is(err, message.ErrNoReply)
	default:
		return errors.Is(err, message.ErrNotSent)
	}
}

func (s *server) connect(ctx context.Context, call Call) (net.Conn, error) {
	if call.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.ConnectTimeout)
		defer cancel()
	}
	conn, err := s.pools.dial(ctx, s.address.Network, s.address.Address)
	if err != nil || s.tls == nil {
		return conn, err
	}
	secure, err := tls.Client(ctx, conn, s.tls)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secure, nil
}

// authority names the server, for a request that names no host.
func (s *server) authority() []byte {
	if s.address.Network == "unix" {
		return []byte("localhost")
	}
	return []byte(s.address.Address)
}
