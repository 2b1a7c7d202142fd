package upstream

import (
	"bytes"
	"context"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// maxSharedHead is the largest head that shares an HTTP/2 connection.
const maxSharedHead = 8 << 10

func (s *server) speaksOnlyHTTP2() bool {
	return s.protocol == config.H2C || s.protocol == config.HTTP2
}

// needsHTTP1 reports whether r must not be offered HTTP/2. gRPC has no other way to go.
func (s *server) needsHTTP1(r *message.Request, call *Call) bool {
	return len(r.Upgrade) > 0 || (call.signsIn || s.requiresHTTP1.Load()) && !isGRPC(r)
}

func isGRPC(r *message.Request) bool {
	rest, found := bytes.CutPrefix(r.Header.Get("Content-Type"), []byte("application/grpc"))
	return found && !bytes.HasPrefix(rest, []byte("-web"))
}

// expectsHTTP2 reports whether r is likely to travel by HTTP/2.
func (s *server) expectsHTTP2(r *message.Request, call *Call) bool {
	return s.protocol == config.Negotiate && !s.choseHTTP1.Load() && !s.needsHTTP1(r, call) || s.speaksOnlyHTTP2()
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

// needsOwn reports whether r's connection may serve no other client.
func (s *server) needsOwn(r *message.Request, call *Call) bool {
	return s.proxyProtocol != 0 || s.expectsHTTP2(r, call) && travelsAlone(r)
}

// pooled returns an exchange on a connection that is already open, or nil.
func (s *server) pooled(r *message.Request, call *Call) *exchange {
	if call.signsIn {
		return nil
	}
	if s.needsOwn(r, call) {
		return s.takeSpare(r, call)
	}
	if s.expectsHTTP2(r, call) {
		return s.shared.of(call.Worker).take(r)
	}
	if c := s.idle.of(call.Worker).take(r); c != nil {
		return c.begin()
	}
	return nil
}

// connect finds r a connection within the call's time for that.
func (s *server) connect(r *message.Request, call *Call) (x *exchange, err error) {
	if call.Tried != nil {
		defer func(start time.Time) { call.Tried.Connect = time.Since(start) }(time.Now())
	}
	if s.protocol == config.FastCGI && s.address.Network == "unix" {
		if x, err = s.openAtOnce(r, call.Worker); isBacklogFull(err) && !call.hasOthers {
			err = nil
		}
	}
	for x == nil && err == nil {
		x, err = s.tryToConnect(r, call)
	}
	return x, err
}

// tryToConnect returns nothing after waiting for another request's connection that had no room for r.
// That is not the server's delay, so the next try has its time anew.
func (s *server) tryToConnect(r *message.Request, call *Call) (*exchange, error) {
	ctx := r.Context()
	if call.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.ConnectTimeout)
		defer cancel()
	}
	use := purpose{pooled: !s.unpooled && !call.signsIn, http1: s.needsHTTP1(r, call)}
	if s.needsOwn(r, call) {
		use.pooled = false
		born := s.newAge()
		x, err := s.open(ctx, *call, use)
		if err == nil {
			s.keepSpare(x, r, call, born)
		}
		return x, err
	}
	open := func() (*exchange, error) {
		r.HoldDescriptors(1)
		defer r.HoldDescriptors(-1)
		return s.open(ctx, *call, use)
	}
	if use.pooled && s.expectsHTTP2(r, call) {
		return s.shared.of(call.Worker).takeOrOpen(ctx, open)
	}
	return open()
}
