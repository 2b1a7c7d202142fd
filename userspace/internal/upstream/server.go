package upstream

import (
	"context"
	cryptotls "crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/proxyproto"
)

// A server is one place to connect to, with the connections to it. Upstreams may share one.
type server struct {
	identity
	pools *Pools
	named bool              // its address holds a DNS name
	tls   *cryptotls.Config // nil for plain HTTP
	log   failureLog

	retired atomic.Bool
	sweeps  atomic.Int64
	idle    perWorker[idleStack]
}

// roundTrip tries a pooled connection, then at most one new one: a request that makes the server
// hang up must not use up the whole pool.
func (s *server) roundTrip(r *message.Request, call *Call) (*exchange, failure) {
	if len(r.Host) == 0 {
		r.Host = s.authority()
	}
	x := s.pooled(call.Worker)
	for {
		reused := x != nil
		var err error
		if !reused {
			if x, err = s.connect(r, call); err != nil {
				return nil, failure{err: err, unsent: true}
			}
		}
		if err = x.send(r, call.CallOptions); err == nil {
			return x, failure{}
		}
		if x.upload.touched.Load() {
			return nil, failure{err: err, midUpload: !x.upload.ended.Load()}
		}
		if !reused || r.Err() != nil || !mayRepeat(r, err) {
			return nil, failure{err: err, unsent: errors.Is(err, message.ErrNotSent)}
		}
		x = nil
	}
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

func (s *server) pooled(worker int) *exchange {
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
	return s.open(ctx, call, s.proxyProtocol == 0)
}

// open makes a new connection, which joins the worker's pool if keep is set.
func (s *server) open(ctx context.Context, call *Call, keep bool) (*exchange, error) {
	conn, err := s.dial(ctx, call)
	if err != nil {
		return nil, err
	}
	c := &connection{ClientConn: http1.NewClientConn(conn), server: s, age: s.newAge()}
	if keep {
		c.home = s.idle.of(call.Worker)
	}
	return c.begin(), nil
}

func (s *server) dial(ctx context.Context, call *Call) (net.Conn, error) {
	conn, err := s.pools.dial(ctx, s.address.Network, s.address.Address)
	if err != nil {
		return nil, err
	}
	if s.proxyProtocol != 0 {
		if _, err := conn.Write(proxyproto.Append(nil, s.proxyProtocol, call.Client, call.Local)); err != nil {
			conn.Close()
			return nil, fmt.Errorf("send the PROXY header: %w", err)
		}
	}
	if s.tls == nil {
		return conn, nil
	}
	secure, err := tls.Client(ctx, conn, s.tls)
	if err != nil {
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
