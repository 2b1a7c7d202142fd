package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	xhttp2 "golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// serveH2C returns a server whose replies start at once, and end when finish is closed.
func serveH2C(t *testing.T, maxStreams int, finish <-chan struct{}) config.Server {
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tellPeer(w, r)
		w.(http.Flusher).Flush()
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	}))
	origin.Config.Protocols = new(http.Protocols)
	origin.Config.Protocols.SetUnencryptedHTTP2(true)
	origin.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: maxStreams}
	origin.Start()
	t.Cleanup(origin.Close)
	server := at(origin.Listener.Addr().String())
	server.Protocol = config.H2C
	return server
}

func atOnce() <-chan struct{} {
	finish := make(chan struct{})
	close(finish)
	return finish
}

func TestABurstOpensOnlyTheConnectionsThatItFills(t *testing.T) {
	finish := make(chan struct{})
	f := newFarm(t, of(serveH2C(t, 10, finish)))
	replies := make(chan message.Reply, 30)
	var burst sync.WaitGroup
	for range cap(replies) {
		burst.Go(func() {
			if reply, err := f.group.RoundTrip(post("/"), Call{}); err != nil {
				t.Error(err)
			} else {
				replies <- reply
			}
		})
	}
	burst.Wait()
	close(finish)
	close(replies)
	for reply := range replies {
		f.finish(reply)
	}
	if f.dials.Load() != 3 {
		t.Errorf("%d dials", f.dials.Load())
	}
}

func TestTheDiallingClientsDepartureFailsNoOtherRequest(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 10, atOnce())))
	f.beforeDial = func(ctx context.Context, address string) (string, error) {
		if f.dials.Load() == 1 {
			<-ctx.Done()
		}
		return address, ctx.Err()
	}
	leaver := post("/")
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() { _, _ = f.group.RoundTrip(leaver, Call{}) })
	must.Eventually(t, "the first dial", func() bool { return f.dials.Load() == 1 })
	others.Go(func() {
		must.Eventually(t, "the second request", func() bool { return f.server(0).Active == 2 })
		leaver.Cancel(message.ErrClientGone)
	})
	f.ask(1)
}

func TestASharedConnectionEndsOnlyAfterItsLastStream(t *testing.T) {
	finish := make(chan struct{})
	f := newFarm(t, of(serveH2C(t, 10, finish)))
	long := f.begin(Call{})
	f.wait(2 * config.DefaultUpstreamIdle)
	f.sweep(1)
	second := f.begin(Call{})
	conn := long.(*exchange).carrier.(*sharedConn)
	f.pools.Activate(&Set{})
	close(finish)
	if f.finish(long) != f.finish(second) || conn.Alive() {
		t.Error("want both replies on one connection, and then its end")
	}
}

func TestIdleSharedConnectionsExpire(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 10, atOnce())))
	reply := f.begin(Call{})
	conn := reply.(*exchange).carrier.(*sharedConn)
	f.finish(reply)
	f.wait(config.DefaultUpstreamIdle)
	if f.sweep(1); conn.Alive() {
		t.Error("the connection is still open")
	}
}

func TestHTTPSTakesWhatTheServerOffersButUpgradesOverHTTP1(t *testing.T) {
	for best, offers := range map[string]bool{"HTTP/2.0": true, "HTTP/1.1": false} {
		origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }))
		if origin.EnableHTTP2 = offers; offers {
			origin.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		}
		origin.StartTLS()
		t.Cleanup(origin.Close)
		server := at(origin.Listener.Addr().String())
		server.TLS, server.Protocol = true, config.Negotiate
		f := newFarm(t, config.Upstream{Servers: []config.Server{server}, TLS: config.UpstreamTLS{SkipVerify: true}})
		f.ask(1)
		reply, err := f.group.RoundTrip(&message.Request{Method: http.MethodGet, Target: []byte("/"), Upgrade: []byte("websocket")}, Call{})
		if err != nil {
			t.Fatal(err)
		}
		if upgrade, plain := f.finish(reply), f.ask(2); upgrade != "HTTP/1.1" || plain != best+best || f.dials.Load() > 2 {
			t.Errorf("the upgrade used %s and the others %s, with %d dials", upgrade, plain, f.dials.Load())
		}
		p := prober{server: f.group.members[0].server, checks: config.Health{Path: "/", Timeout: time.Minute}}
		if err := p.probe(t.Context()); err != nil {
			t.Errorf("probing over %s: %v", best, err)
		}
	}
}

// A rebuff is how a server ends a stream without an answer.
type rebuff func(frames *xhttp2.Framer, stream uint32) error

func refuse(frames *xhttp2.Framer, stream uint32) error {
	return frames.WriteRSTStream(stream, xhttp2.ErrCodeRefusedStream)
}

func goAway(frames *xhttp2.Framer, _ uint32) error {
	return frames.WriteGoAway(0, xhttp2.ErrCodeNo, nil)
}

func breakOff(frames *xhttp2.Framer, stream uint32) error {
	return frames.WriteRSTStream(stream, xhttp2.ErrCodeInternal)
}

// serveRebuffs returns a server that rebuffs so many whole requests, and then echoes their bodies.
func serveRebuffs(t *testing.T, times int64, how rebuff) config.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var requests atomic.Int64
	answer := func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.CopyN(io.Discard, conn, int64(len(xhttp2.ClientPreface)))
		frames := xhttp2.NewFramer(conn, conn)
		_ = frames.WriteSettings()
		var received []byte
		for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
			if data, ok := frame.(*xhttp2.DataFrame); ok {
				received = append(received, data.Data()...)
			}
			if part, ok := frame.(interface{ StreamEnded() bool }); !ok || !part.StreamEnded() {
				continue
			}
			if stream := frame.Header().StreamID; requests.Add(1) <= times {
				_ = how(frames, stream)
			} else {
				const status200 = 0x88 // entry 8 of HPACK's static table
				_ = frames.WriteHeaders(xhttp2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndHeaders: true})
				_ = frames.WriteData(stream, true, received)
			}
			received = nil
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	server := at(listener.Addr().String())
	server.Protocol = config.H2C
	return server
}

func TestARequestThatWasTurnedAwayIsSentAgain(t *testing.T) {
	for _, how := range []rebuff{refuse, goAway} {
		newFarm(t, of(serveRebuffs(t, maxSends-1, how))).ask(1)
		if got := newFarm(t, of(serveRebuffs(t, maxSends, how), naming(t, "next", 1))).ask(1); got != "next" {
			t.Errorf("got %q", got)
		}
	}
}

func TestARequestThatMayHaveBeenActedOnIsNotSentAgain(t *testing.T) {
	f := newFarm(t, of(serveRebuffs(t, 1, breakOff), naming(t, "next", 1)))
	if err := f.fail(post("/")); errors.Is(err, message.ErrNotSent) {
		t.Error(err)
	}
}

func TestASilentConnectionIsLeftForANewOne(t *testing.T) {
	ignored := make(chan struct{})
	f := newFarm(t, of(serveRebuffs(t, 1, func(*xhttp2.Framer, uint32) error {
		close(ignored)
		return nil
	})))
	if _, err := f.group.RoundTrip(post("/"), Call{CallOptions: message.CallOptions{ResponseTimeout: time.Millisecond}}); err == nil {
		t.Fatal("silence was taken for an answer")
	}
	<-ignored
	if f.ask(1); f.dials.Load() != 2 {
		t.Errorf("%d dials", f.dials.Load())
	}
}

// burst starts so many round trips, and returns a function that waits for their replies and errors.
func (f *farm) burst(size int, call Call) func() ([]message.Reply, []error) {
	replies, failures := make([]message.Reply, size), make([]error, size)
	var requests sync.WaitGroup
	for i := range size {
		requests.Go(func() { replies[i], failures[i] = f.group.RoundTrip(post("/"), call) })
	}
	return func() ([]message.Reply, []error) {
		requests.Wait()
		return replies, failures
	}
}

func (f *farm) awaitRiders(want int) {
	f.Helper()
	pool := f.group.members[0].server.shared.of(0)
	must.Eventually(f.T, "requests to wait for a connection", func() bool {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		return pool.riders.Len() == want
	})
}

// gateDials has each dial wait for its outcome.
func (f *farm) gateDials() chan<- error {
	outcomes := make(chan error)
	f.beforeDial = func(_ context.Context, address string) (string, error) { return address, <-outcomes }
	return outcomes
}

func TestAColdPoolDialsOnceAndThenAllThatItsWaitersFill(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 10, atOnce())))
	dials := f.gateDials()
	wait := f.burst(45, Call{})
	f.awaitRiders(44)
	dials <- nil
	must.Eventually(t, "four dials at once", func() bool { return f.dials.Load() == 5 })
	close(dials)
	replies, failures := wait()
	if err := errors.Join(failures...); err != nil || f.dials.Load() != 5 {
		t.Fatalf("%d dials: %v", f.dials.Load(), err)
	}
	for _, reply := range replies {
		f.finish(reply)
	}
}

func TestTimeSpentOnAnothersDialLeavesARequestItsOwn(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 1, atOnce())))
	proceed, deadlines := make(chan struct{}), make(chan time.Time, 2)
	f.beforeDial = func(ctx context.Context, address string) (string, error) {
		<-proceed
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return address, nil
	}
	wait := f.burst(2, Call{ConnectTimeout: time.Minute})
	f.awaitRiders(1)
	earliest := time.Now().Add(time.Minute)
	close(proceed)
	replies, _ := wait()
	if <-deadlines; (<-deadlines).Before(earliest) {
		t.Error("the wait was taken from the second dial's time")
	}
	for _, reply := range replies {
		f.finish(reply)
	}
}

func TestARequestThatWaitsForADialTakesAStreamThatFreesSooner(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 2, atOnce())))
	first, second := f.begin(Call{}), f.begin(Call{})
	dials := f.gateDials()
	opener := f.burst(1, Call{})
	must.Eventually(t, "the second dial", func() bool { return f.dials.Load() == 2 })
	rider := f.burst(1, Call{})
	f.awaitRiders(1)
	peer := f.finish(first)
	if replies, _ := rider(); f.finish(replies[0]) != peer {
		t.Error("the request took another connection")
	}
	dials <- syscall.ECONNREFUSED
	opener()
	f.finish(second)
}

func TestOneFailedDialCountsOnceHoweverManyWaitedForIt(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 10, atOnce())))
	dials := f.gateDials()
	wait := f.burst(20, Call{})
	f.awaitRiders(19)
	dials <- &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	_, failures := wait()
	for _, err := range failures {
		if !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("got %v", err)
		}
	}
	if !f.server(0).Healthy {
		t.Error("one failure marked the server down")
	}
}
