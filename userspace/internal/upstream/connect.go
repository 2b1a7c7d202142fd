package upstream

import (
	"context"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// maxSharedHead is the largest head that shares an HTTP/2 connection.
const maxSharedHead = 8 << 10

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
