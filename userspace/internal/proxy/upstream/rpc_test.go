package upstream

import (
	"context"
	"log/slog"
	"math"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An rpcRig is a group of one server. Each attempt to connect waits until the test accepts it.
type rpcRig struct {
	t        *testing.T
	group    *Group
	server   *server
	listener net.Listener
	admitted chan struct{}
}

func newRPCRig(t *testing.T) *rpcRig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &rpcRig{t: t, listener: listener, admitted: make(chan struct{})}
	pools := NewPools(func(ctx context.Context, network, address string) (net.Conn, error) {
		select {
		case <-r.admitted:
		case <-ctx.Done():
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { pools.Close(); listener.Close() })
	address := config.Address{Network: "tcp", Address: listener.Addr().String()}
	groups, set, err := pools.Build(map[string]config.Upstream{
		"app": {Servers: []config.Server{{URL: "rpc://app", Weight: 1, Protocol: config.ProtocolRPC, Address: address}}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	pools.Activate(set)
	r.group, r.server = groups["app"], groups["app"].members[0].server
	return r
}

type startedRPC struct {
	*RPC
	t      *testing.T
	status chan int
}

func (r *rpcRig) start(request rpcwire.Frame) startedRPC {
	status := make(chan int, 1)
	call := &RPC{Request: request, Arrived: time.Now(), MaxAnswer: 100, Done: func(outcome RPCOutcome, _ string) { status <- outcome.Status }}
	call.Start(r.t.Context(), r.group)
	return startedRPC{call, r.t, status}
}

func (c startedRPC) want(status int) {
	c.t.Helper()
	select {
	case got := <-c.status:
		if got != status {
			c.t.Fatalf("the call ended with %d, want %d", got, status)
		}
	case <-time.After(must.Patience):
		c.t.Fatal("the call did not end")
	}
}

// onLink runs f on the oldest link, under the pool's lock.
func (r *rpcRig) onLink(f func(*link)) *link {
	pool := r.server.links.of(0)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	f(pool.links[0])
	return pool.links[0]
}

type rpcOrigin struct {
	net.Conn
	t      *testing.T
	reader *rpcwire.Reader
}

func (r *rpcRig) accept() rpcOrigin {
	r.t.Helper()
	select {
	case r.admitted <- struct{}{}:
	case <-time.After(must.Patience):
		r.t.Fatal("nothing connects")
	}
	conn, err := r.listener.Accept()
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(must.Patience))
	return rpcOrigin{conn, r.t, rpcwire.NewReader(conn, rpcwire.MaxPayload)}
}

func (o rpcOrigin) expect(kind rpcwire.Type) rpcwire.Frame {
	o.t.Helper()
	frame, err := o.reader.Next()
	if err != nil || frame.Type != kind {
		o.t.Fatalf("got %+v and %v, want a frame of type %d", frame, err, kind)
	}
	return frame
}

func (o rpcOrigin) answer() {
	o.t.Helper()
	_, _ = o.Write(rpcwire.Frame{ID: o.expect(rpcwire.Request).ID, Type: rpcwire.Response}.Append(nil))
}

func (o rpcOrigin) wantClosed() {
	o.t.Helper()
	_, err := o.reader.Next()
	if timeout, ok := err.(net.Error); err == nil || ok && timeout.Timeout() { //nolint:errorlint // the reader returns the connection's own
		o.t.Fatalf("the link is still open: %v", err)
	}
}

func TestCallsThatWaitForALinkKeepTheirBodiesUnlessCancelled(t *testing.T) {
	r := newRPCRig(t)
	cancelled, borrowed := r.start(rpcwire.Frame{Body: []byte("cancelled")}), []byte("kept")
	r.start(rpcwire.Frame{Body: borrowed})
	clear(borrowed)
	cancelled.Cancel()
	cancelled.want(statusCancelled)
	if got := r.accept().expect(rpcwire.Request); string(got.Body) != "kept" {
		t.Errorf("the server got %q", got.Body)
	}
}

func TestALinkIsPingedAndEndsOnlyIfItsServerStaysSilent(t *testing.T) {
	r := newRPCRig(t)
	open := r.start(rpcwire.Frame{})
	origin := r.accept()
	origin.expect(rpcwire.Request)
	l := r.onLink(func(*link) {})
	pingToTheLimit := func() {
		for range maxSilentPings {
			l.ping()
			origin.expect(rpcwire.Ping)
		}
	}
	pingToTheLimit()
	_, _ = origin.Write(rpcwire.Frame{Type: rpcwire.Ping}.Append(nil))
	origin.expect(rpcwire.Pong)
	pingToTheLimit()
	l.ping()
	open.want(http.StatusBadGateway)
}

func TestALinkIsReplacedBeforeItsIDsWrap(t *testing.T) {
	r := newRPCRig(t)
	first := r.start(rpcwire.Frame{})
	old := r.accept()
	r.onLink(func(l *link) { l.lastID = math.MaxUint32 })
	second := r.start(rpcwire.Frame{})
	r.accept().answer()
	second.want(http.StatusOK)
	old.answer()
	first.want(http.StatusOK)
	old.wantClosed()
}

func TestARetiredLinkStaysOpenForAOneWayCallsHandler(t *testing.T) {
	r := newRPCRig(t)
	call := r.start(rpcwire.Frame{Flags: rpcwire.OneWay})
	origin := r.accept()
	origin.expect(rpcwire.Request)
	call.want(http.StatusOK)
	r.server.retire()
	r.onLink(func(*link) {}).ping()
	origin.expect(rpcwire.Ping)
	r.onLink(func(l *link) { l.lastOneWay = l.lastOneWay.Add(-oneWayGrace) }).ping()
	origin.wantClosed()
}

func TestCallsSpreadOverLinksAndAreRefusedWhenAllAreFull(t *testing.T) {
	r := newRPCRig(t)
	const serversDefault = 256 // of rpc.Limits.MaxCalls
	for i := range maxLinks * serversDefault {
		if call := r.start(rpcwire.Frame{}); len(call.status) > 0 {
			t.Fatalf("call %d was refused", i)
		}
		if got, want := len(r.server.links.of(0).links), min(i/lightBurden.calls+1, maxLinks); got != want {
			t.Fatalf("%d calls have %d links, want %d", i+1, got, want)
		}
	}
	r.start(rpcwire.Frame{}).want(http.StatusServiceUnavailable)
}

// linkCount is exact once start has returned.
func (r *rpcRig) linkCount() (count int) {
	r.onLink(func(l *link) { count = len(l.pool.links) })
	return count
}

func TestOneWayCallsTakeNoSlotOfACallThatWantsAnAnswer(t *testing.T) {
	r := newRPCRig(t)
	r.start(rpcwire.Frame{Flags: rpcwire.OneWay})
	r.accept().expect(rpcwire.Request)
	call := r.start(rpcwire.Frame{})
	if r.linkCount() != 2 {
		t.Fatal("both calls share a session")
	}
	r.accept().answer()
	call.want(http.StatusOK)
}

func TestCallsThatEndedUnansweredStillBurdenTheirLink(t *testing.T) {
	for name, end := range map[string]func(*RPC){"abandoned": (*RPC).Abandon, "expired": (*RPC).expire} {
		t.Run(name, func(t *testing.T) {
			r := newRPCRig(t)
			calls := []startedRPC{r.start(rpcwire.Frame{})}
			origin := r.accept()
			first := origin.expect(rpcwire.Request)
			for len(calls) < lightBurden.calls {
				calls = append(calls, r.start(rpcwire.Frame{}))
				origin.expect(rpcwire.Request)
			}
			for _, call := range calls {
				end(call.RPC)
				origin.expect(rpcwire.Cancel)
			}
			r.start(rpcwire.Frame{})
			if r.linkCount() != 2 {
				t.Fatal("a call joined those that the server is still working on")
			}

			_, _ = origin.Write(rpcwire.Frame{Type: rpcwire.Ping}.Append(rpcwire.Frame{ID: first.ID, Type: rpcwire.Response}.Append(nil)))
			origin.expect(rpcwire.Pong)
			call := r.start(rpcwire.Frame{})
			origin.answer() // the late answer made room
			call.want(http.StatusOK)
		})
	}
}

func TestAnAbandonedCallThatIsNeverAnsweredIsForgotten(t *testing.T) {
	r := newRPCRig(t)
	call := r.start(rpcwire.Frame{})
	id := r.accept().expect(rpcwire.Request).ID
	call.Abandon()
	for _, step := range []struct {
		passed time.Duration
		calls  int
	}{{0, 1}, {abandonedFor, 0}} {
		r.onLink(func(l *link) { l.abandoned[id] = time.Now().Add(-step.passed) }).ping()
		r.onLink(func(l *link) {
			if got := l.burden().calls; got != step.calls {
				t.Errorf("after %s the link counts %d calls, want %d", step.passed, got, step.calls)
			}
		})
	}
}
