package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func limitedTo(maxRequests, length int, servers ...config.Server) config.Upstream {
	return config.Upstream{Servers: servers, MaxRequests: maxRequests, Queue: config.Queue{Length: length}}
}

func callBy(address string) Call {
	return Call{Client: netip.AddrPortFrom(netip.MustParseAddr(address), 0)}
}

func (f *farm) queue() report.UpstreamQueue { return *f.pools.Report().Upstreams[0].Queue }

// A pending is a round trip that has had to wait.
type pending struct {
	*farm
	request *message.Request
	done    chan struct{}
	reply   message.Reply
	err     error
}

// enqueue returns once the queue has taken the request in, or refused one.
func (f *farm) enqueue(r *message.Request, call Call) *pending {
	f.Helper()
	p, group, before := &pending{farm: f, request: r, done: make(chan struct{})}, f.group, f.queue()
	go func() {
		defer close(p.done)
		p.reply, p.err = group.RoundTrip(r, call)
	}()
	must.Eventually(f.T, "the request to be queued", func() bool { return f.queue() != before })
	return p
}

func (p *pending) await() {
	p.Helper()
	select {
	case <-p.done:
	case <-time.After(30 * time.Second):
		p.Fatal("the request still waits")
	}
}

func (p *pending) wantAnswer(want string) {
	p.Helper()
	if p.await(); p.err != nil {
		p.Fatal(p.err)
	} else if got := p.finish(p.reply); got != want {
		p.Errorf("got %q, want %q", got, want)
	}
}

func (p *pending) wantError(want error) {
	p.Helper()
	if p.await(); !errors.Is(p.err, want) {
		p.Fatalf("got %v, want %v", p.err, want)
	}
}

func TestNoServerEverHasMoreThanItsLimitOverWorkersAndReloads(t *testing.T) {
	counting := func() config.Server {
		var inFlight atomic.Int64
		_, server := serve(t, func(http.ResponseWriter, *http.Request) {
			defer inFlight.Add(-1)
			if now := inFlight.Add(1); now > 3 {
				t.Errorf("%d in flight", now)
			}
			time.Sleep(time.Millisecond)
		})
		return server
	}
	upstream := limitedTo(3, 100, counting(), counting())
	f := newFarm(t, upstream)
	var clients sync.WaitGroup
	for i := range 40 {
		group := f.group
		clients.Go(func() {
			for range 10 {
				if reply, err := group.RoundTrip(post("/"), Call{Worker: i % 4}); err != nil {
					t.Error(err)
				} else {
					reply.Close()
				}
			}
		})
		f.reload(upstream)
	}
	clients.Wait()
	if got := f.server(0).Requests + f.server(1).Requests; got != 400 {
		t.Errorf("%d requests", got)
	}
}

func TestClientsTakeTurnsAndTheGreediestGivesWay(t *testing.T) {
	f := newFarm(t, limitedTo(1, 20, naming(t, "a", 1)))
	busy := f.begin(Call{})
	var greedy []*pending
	for i := range 20 {
		greedy = append(greedy, f.enqueue(post("/"), callBy(fmt.Sprintf("2001:db8::%x", i))))
	}
	f.enqueue(post("/"), callBy("2001:db8::ffff")).wantError(errQueueFull)
	modest := f.enqueue(post("/"), callBy("198.18.0.1"))
	greedy[19].wantError(errQueueFull)
	if got := f.queue(); got.Waiting != 20 || got.Refused != 2 {
		t.Errorf("got %+v", got)
	}
	f.finish(busy)
	for _, p := range slices.Insert(greedy[:19], 1, modest) {
		p.wantAnswer("a")
	}
	if f.dials.Load() != 1 {
		t.Errorf("%d dials", f.dials.Load())
	}
}

func TestAWaitEndsByItsTimeoutOrItsClientAndBlamesNoServer(t *testing.T) {
	upstream := limitedTo(1, 5, naming(t, "a", 1))
	f := newFarm(t, upstream)
	busy := f.begin(Call{})
	for _, leave := range []func(*message.Request){(*message.Request).NoteHalfClose, func(r *message.Request) { r.Cancel(message.ErrClientGone) }} {
		p := f.enqueue(post("/"), Call{})
		leave(p.request)
		p.wantError(message.ErrClientGone)
	}
	patient := f.enqueue(post("/"), Call{})
	upstream.Queue.Timeout = time.Millisecond
	f.reload(upstream)
	for range maxFailures {
		if err := f.fail(post("/")); !errors.Is(err, errQueueTimeout) || !IsBusy(err) {
			t.Error(err)
		}
	}
	f.finish(busy)
	patient.wantAnswer("a")
	if patient.request.NoteHalfClose(); patient.request.Err() != nil {
		t.Error("a half-close cancelled a request that no longer waits")
	}
	if server, queue := f.server(0), f.queue(); !server.Healthy || server.Failures != 0 || server.Requests != 2 || queue.TimedOut != maxFailures || queue.Waiting != 0 {
		t.Errorf("got %+v, %+v", server, queue)
	}
}

func TestAWaiterTakesWhicheverServerFreesFirst(t *testing.T) {
	f := newFarm(t, limitedTo(1, 5, naming(t, "a", 1), naming(t, "b", 1)))
	a, b := f.begin(Call{}), f.begin(Call{})
	first, second := f.enqueue(post("/"), Call{}), f.enqueue(post("/"), Call{})
	f.finish(b)
	first.wantAnswer("b")
	second.wantAnswer("b")
	f.finish(a)
}

func TestUnderHashAWaiterKeepsToItsServerAndHoldsUpNobodyElse(t *testing.T) {
	upstream := limitedTo(1, 5, naming(t, "a", 1), naming(t, "b", 1))
	upstream.Balance = config.Hash
	f := newFarm(t, upstream)
	clientOf := map[string]Call{}
	for i := 1; len(clientOf) < 2; i++ {
		call := callBy(fmt.Sprint("198.18.0.", i))
		clientOf[f.finish(f.begin(call))] = call
	}
	busy := f.begin(clientOf["a"])
	first, second := f.enqueue(post("/"), clientOf["a"]), f.enqueue(post("/"), clientOf["a"])
	if got := f.finish(f.begin(clientOf["b"])); got != "b" {
		t.Errorf("got %q", got)
	}
	f.finish(busy)
	first.await()
	f.pools.Drain([]Name{{"app", upstream.Servers[0].URL}})
	second.wantAnswer("b")
	first.wantAnswer("a")
}

func TestWaitersFollowDrainsAndHealth(t *testing.T) {
	a, b := naming(t, "a", 1), naming(t, "b", 1)
	f := newFarm(t, limitedTo(1, 5, a, b))
	probe := func(index int, err error) {
		f.group.members[index].health.noteProbe(err, config.Health{Fails: 1, Passes: 1})
	}
	probe(1, syscall.ECONNREFUSED)
	busy := f.begin(Call{})
	defer busy.Close()

	p := f.enqueue(post("/"), Call{})
	probe(1, nil)
	p.wantAnswer("b")

	probe(1, syscall.ECONNREFUSED)
	p = f.enqueue(post("/"), Call{})
	probe(0, syscall.ECONNREFUSED) // now either is a last resort
	p.wantAnswer("b")

	f.pools.Drain([]Name{{"app", b.URL}})
	p = f.enqueue(post("/"), Call{})
	f.pools.Drain(nil)
	p.wantAnswer("b")

	f.pools.Drain([]Name{{"app", b.URL}})
	p = f.enqueue(post("/"), Call{})
	f.pools.Drain([]Name{{"app", a.URL}, {"app", b.URL}})
	p.wantError(errAllDrained)
}

func TestWaitersFollowReloads(t *testing.T) {
	a, b := naming(t, "a", 1), naming(t, "b", 1)
	f := newFarm(t, of(a))
	unlimited, early := f.group, f.begin(Call{})
	f.reload(limitedTo(1, 5, a))
	f.group = unlimited // a request may be routed long before it is sent
	p := f.enqueue(post("/"), Call{})
	f.finish(early)
	p.await()
	defer p.wantAnswer("a")

	moved := f.enqueue(post("/"), Call{})
	f.reload(limitedTo(1, 5, b))
	moved.wantAnswer("b")

	f.reload(limitedTo(1, 5, a)) // it returns still busy
	freed := f.enqueue(post("/"), Call{})
	f.reload(limitedTo(2, 5, a))
	freed.wantAnswer("a")

	f.reload(limitedTo(1, 5, a))
	kept, cut := f.enqueue(post("/"), Call{}), f.enqueue(post("/"), Call{})
	f.reload(limitedTo(1, 1, a))
	cut.wantError(errQueueFull)
	f.reload(of(a))
	kept.wantAnswer("a")
}

func TestWaitersKeepTheirServersIfTheUpstreamChangesItsProtocol(t *testing.T) {
	f := newFarm(t, limitedTo(1, 5, naming(t, "a", 1)))
	busy := f.begin(Call{})
	p := f.enqueue(post("/"), Call{})
	other := naming(t, "b", 1)
	other.Protocol = config.ProtocolTCP
	f.reload(of(other))
	f.finish(busy)
	p.wantAnswer("a")
}

func TestAfterAnUnreachableServerARequestWaitsForAnother(t *testing.T) {
	dead := at("dead")
	f := newFarm(t, limitedTo(1, 5, naming(t, "a", 1), dead))
	f.beforeDial = func(_ context.Context, address string) (string, error) {
		if address == "dead" {
			return "", syscall.ECONNREFUSED
		}
		return address, nil
	}
	busy := f.begin(Call{})
	p := f.enqueue(post("/"), Call{})
	f.finish(busy)
	if p.wantAnswer("a"); f.server(1).Requests != 1 {
		t.Errorf("got %+v", f.server(1))
	}
}

func TestASignedInClientWaitsForItsServerAndKeepsItsSignInIfRefused(t *testing.T) {
	_, server := serveIntranet(t)
	f := newFarm(t, limitedTo(1, 1, server))
	alice := f.visitor()
	alice.signIn("alice")
	busy, ahead := f.begin(Call{}), f.enqueue(post("/"), Call{})
	f.enqueue(alice.request(""), alice.call).wantError(errQueueFull)
	f.finish(busy)
	ahead.await()
	p := f.enqueue(alice.request(""), alice.call)
	ahead.wantAnswer("")
	p.wantAnswer("alice")
}

// A tcpClient is as much of a client's connection as Connect uses.
type tcpClient struct {
	stream.Conn
	ctx  context.Context
	gone chan func(reset bool)
}

func (c *tcpClient) Context() context.Context { return c.ctx }

func (c *tcpClient) OnPeerGone(f func(reset bool)) {
	if f != nil {
		c.gone <- f
	}
}

func TestATunnelWaitsUntilAnotherClosesOrItsClientResets(t *testing.T) {
	f := newFarm(t, limitedTo(1, 5, naming(t, "a", 1)))
	client := &tcpClient{ctx: t.Context(), gone: make(chan func(bool))}
	busy, err := f.group.Connect(client, Call{})
	if err != nil {
		t.Fatal(err)
	}
	outcomes := make(chan error)
	for _, reset := range []bool{false, true} {
		go func() {
			tunnel, err := f.group.Connect(client, Call{})
			if err == nil {
				tunnel.Close()
			}
			outcomes <- err
		}()
		(<-client.gone)(reset)
	}
	left := <-outcomes
	busy.Close()
	if served := <-outcomes; !errors.Is(left, message.ErrClientGone) || served != nil {
		t.Errorf("got %v, then %v", left, served)
	}
}

func TestAnRPCCallBeyondTheLimitFailsAtOnce(t *testing.T) {
	r := newRPCRig(t)
	r.group.maxRequests = 1
	r.group.queue.follow(r.group)
	first := r.start(rpcwire.Frame{})
	origin := r.accept()
	r.start(rpcwire.Frame{}).want(http.StatusServiceUnavailable)
	origin.answer()
	first.want(http.StatusOK)
	next := r.start(rpcwire.Frame{})
	origin.answer()
	next.want(http.StatusOK)
}

func TestALineServesEachClientOnceARoundAndShedsTheLargest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l line
		var turns []netip.Addr
		backlogs := map[netip.Addr][]*waiter{}
		remove := func(w *waiter) {
			l.remove(w)
			if backlogs[w.client] = slices.DeleteFunc(backlogs[w.client], func(other *waiter) bool { return other == w }); len(backlogs[w.client]) == 0 {
				turns = slices.DeleteFunc(turns, func(client netip.Addr) bool { return client == w.client })
			}
		}
		for _, step := range rapid.SliceOf(rapid.ByteRange(0, 7)).Draw(t, "steps") {
			switch {
			case step < 6 || len(turns) == 0:
				w := &waiter{plea: plea{client: netip.AddrFrom4([4]byte{198, 18, 0, step})}}
				if l.join(w); len(backlogs[w.client]) == 0 {
					turns = append(turns, w.client)
				}
				backlogs[w.client] = append(backlogs[w.client], w)
			case step == 6:
				w := l.first(func(*waiter) bool { return true })
				if w != backlogs[turns[0]][0] {
					t.Fatalf("%s was served out of turn", w.client)
				}
				l.endTurn(w)
				turns = append(turns[1:], w.client)
				remove(w)
			default:
				w := l.surplus(nil)
				for _, backlog := range backlogs {
					if own := backlogs[w.client]; len(backlog) > len(own) || own[len(own)-1] != w {
						t.Fatalf("%s was shed wrongly", w.client)
					}
				}
				remove(w)
			}
		}
	})
}
