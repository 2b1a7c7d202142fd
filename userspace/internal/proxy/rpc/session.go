package rpc

import (
	"context"
	cryptotls "crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// pingInterval keeps a connection well within the 30 s of silence that a client allows.
	pingInterval = 10 * time.Second
	// writeStall ends a client that has answers waiting and takes none.
	writeStall = 30 * time.Second
)

var (
	errFlood      = errors.New("too many frames that ask for no work")
	errSlowHeader = errors.New("a frame's header was begun and not finished")
	errActiveID   = fmt.Errorf("%w: a request has the id of an open call", rpcwire.ErrProtocol)
)

// A session is one client's connection.
type session struct {
	proxy    *Proxy
	listener atomic.Pointer[Listener]
	conn     stream.Conn
	client   netip.AddrPort
	payer    netip.Addr // whom the budget charges, if anybody
	local    netip.AddrPort
	worker   int
	secured  *cryptotls.ConnectionState // nil without TLS
	writer   *rpcwire.Writer

	// Only the goroutine in serve uses these.
	reader  *rpcwire.Reader
	chatter chatter
	subject match.Request

	mu       sync.Mutex       // never held while an upstream.RPC is called
	calls    map[uint32]*call // by the client's id; one-way calls are not among them
	outboxes []*outbox        // only the goroutine in serve changes it
	closing  bool
	pinger   *time.Timer
}

func newSession(conn net.Conn, listener *Listener) *session {
	s := &session{proxy: listener.proxy, conn: stream.From(conn), calls: map[uint32]*call{}}
	s.listener.Store(listener)
	client, local := stream.Addresses(conn)
	s.local = local
	s.client, s.worker = netip.AddrPortFrom(client.Addr().WithZone(""), client.Port()), s.proxy.shared.Worker(s.conn.Context())
	s.payer = s.proxy.shared.Payer(s.client.Addr())
	s.reader, s.writer = rpcwire.NewReader(s.conn, rpcwire.MaxPayload), rpcwire.NewWriter(s.conn, writeStall)
	if secure, ok := conn.(*tls.Conn); ok {
		s.secured = new(secure.ConnectionState())
	}
	return s
}

func (s *session) counters() *counters { return s.proxy.counters.Of(s.worker) }

func (s *session) serve() {
	s.counters().Connections.Add(1)
	s.counters().Open.Add(1)
	s.mu.Lock()
	s.pinger = time.AfterFunc(s.pingInterval(), s.ping)
	s.mu.Unlock()

	defer s.proxy.shared.Budget.Open(s.worker, s.payer, s).Close()
	var err error
	defer func() { s.end(err) }() // also after a panic
	for err == nil {
		err = s.receive()
	}
}

func (s *session) receive() error {
	// A client that does not read its answers is not read either.
	if err := s.writer.WaitRoom(context.Background()); err != nil {
		return err
	}
	header, err := s.readHeader()
	if err != nil {
		return err
	}
	if header.Length > 0 || header.Flags&rpcwire.HasChecksum != 0 {
		s.allow(s.listener.Load().timeouts.Idle)
	}
	if header.Type == rpcwire.Request {
		s.chatter.forgive()
		return s.receiveCall(header)
	}
	if err := s.reader.Skip(); err != nil {
		return err
	}
	if header.Type == rpcwire.Cancel && s.cancel(header.ID) {
		return nil
	}
	if s.chatter.add(time.Now()) {
		return errFlood
	}
	if header.Type == rpcwire.Ping {
		return s.writer.Send(rpcwire.Frame{ID: header.ID, Type: rpcwire.Pong})
	}
	return nil
}

func (s *session) readHeader() (rpcwire.Header, error) {
	timeouts := s.listener.Load().timeouts
	if s.reader.Buffered() == 0 {
		s.reader.Release()
		s.allow(timeouts.Idle)
		if err := s.conn.WaitReadable(); err != nil {
			return rpcwire.Header{}, err
		}
	}
	if s.reader.Buffered() < rpcwire.HeaderSize {
		s.allow(timeouts.Header)
	}
	header, err := s.reader.Header()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlowHeader
	}
	return header, err
}

// allow bounds the reads that follow. Zero means no bound.
func (s *session) allow(timeout time.Duration) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = s.conn.SetReadDeadline(deadline) // the reads report a dead connection
}

// cancel reports whether the id is that of an open call that was not cancelled before.
func (s *session) cancel(id uint32) bool {
	s.mu.Lock()
	c := s.calls[id]
	s.mu.Unlock()
	return c != nil && c.rpc.Cancel()
}

// pingInterval gives a client two chances to answer before it counts as idle.
func (s *session) pingInterval() time.Duration {
	if idle := s.listener.Load().timeouts.Idle; idle > 0 {
		return min(pingInterval, max(idle/3, chatterCost))
	}
	return pingInterval
}

func (s *session) ping() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer.Send(rpcwire.Frame{Type: rpcwire.Ping}) == nil {
		s.pinger.Reset(s.pingInterval())
	}
}

func (s *session) closeWhenIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing = true; len(s.calls) == 0 {
		s.writer.Close()
	}
}

// end cancels the open calls, as a server does when its input ends, even by a half-close.
func (s *session) end(cause error) {
	if kind := abuseOf(cause); kind != "" {
		s.proxy.shared.Abused(s.client.Addr(), kind)
	}
	if errors.Is(cause, io.EOF) || errors.Is(cause, net.ErrClosed) {
		s.writer.Close()
	} else {
		s.writer.Abort()
	}
	s.reader.Release()
	s.mu.Lock()
	s.pinger.Stop()
	open := slices.Collect(maps.Values(s.calls))
	s.mu.Unlock()
	for _, c := range open {
		c.rpc.Abandon()
	}
	<-s.writer.Done()
	s.counters().Open.Add(-1)
}

func abuseOf(cause error) (kind string) {
	switch {
	case errors.Is(cause, rpcwire.ErrProtocol):
		return report.AbuseRPCProtocol
	case errors.Is(cause, errFlood):
		return report.AbuseRPCMessages
	case errors.Is(cause, errSlowHeader):
		return report.AbuseSlowHeaders
	}
	return ""
}
