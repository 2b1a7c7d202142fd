package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// gullible does what the path asks for, and answers any other.
func gullible(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/slow":
		<-r.Context().Done()
	case "/reset":
		panic(http.ErrAbortHandler)
	case "/garbage":
		w.Header().Set("Content-Length", "1")
		w.Header().Add("Content-Length", "2")
		w.WriteHeader(http.StatusOK)
	}
}

func serveOver(t *testing.T, protocol string, origin *http.Server) config.Server {
	started := httptest.NewUnstartedServer(nil)
	started.Config, origin.Protocols = origin, new(http.Protocols)
	origin.Protocols.SetHTTP1(true)
	origin.Protocols.SetUnencryptedHTTP2(true)
	started.Start()
	t.Cleanup(started.Close)
	server := at(started.Listener.Addr().String())
	server.Protocol = protocol
	return server
}

func callFrom(client string) Call {
	return Call{Client: netip.AddrPortFrom(netip.MustParseAddr(client), 0)}
}

// suffer has each client send a request that must fail, and returns once any trial is over.
func (f *farm) suffer(target string, clients ...string) {
	f.Helper()
	for _, client := range clients {
		call := callFrom(client)
		if target == "/slow" {
			call.ResponseTimeout = 10 * time.Millisecond
		}
		if reply, err := f.group.RoundTrip(post(target), call); err == nil {
			f.Fatalf("%s was answered with %q", target, f.finish(reply))
		}
	}
	awaitVerdict(f.T, f.group)
}

func awaitVerdict(t *testing.T, group *Group) {
	t.Helper()
	h := &group.members[0].health
	must.Eventually(t, "a verdict", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.trial == nil
	})
}

func (f *farm) wantHealthy(want bool) {
	f.Helper()
	if got := f.server(0); got.Healthy != want {
		f.Fatalf("got %+v", got)
	}
}

const one, another, third = "198.18.0.1", "198.18.0.2", "198.18.0.3"

func TestOneClientCannotTakeOutAServerThatAnswers(t *testing.T) {
	for _, protocol := range []string{config.HTTP1, config.H2C} {
		for _, target := range []string{"/slow", "/reset", "/garbage"} {
			f := newFarm(t, of(serveOver(t, protocol, &http.Server{Handler: http.HandlerFunc(gullible)})))
			for range 3 {
				f.suffer(target, "2001:db8::1", "2001:db8::2", "2001:db8::3")
			}
			if f.logged("is down") != 0 {
				t.Errorf("%s over %s: %s", target, protocol, &f.log)
			}
		}
	}
}

func TestAFrozenServerIsTakenOutThoughOneClientIsAllItsTraffic(t *testing.T) {
	t.Parallel()
	var frozen atomic.Bool
	_, server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if frozen.Load() {
			<-r.Context().Done()
		}
	})
	f := newFarm(t, of(server))
	f.finish(f.begin(callFrom(one)))
	frozen.Store(true)
	f.suffer("/slow", one, one, one)
	f.wantHealthy(false)
}

func TestAServerThatFailsManyClientsIsTakenOutThoughItPassesTheCheck(t *testing.T) {
	t.Parallel()
	_, server := serve(t, gullible)
	f := newFarm(t, of(server))
	f.suffer("/reset", one, one, another)
	f.wantHealthy(true)
	f.suffer("/reset", third, third, third)
	f.wantHealthy(false)
}

func TestAnAnswerEndsATrial(t *testing.T) {
	_, server := serve(t, gullible)
	f := newFarm(t, of(server))
	for _, client := range []string{one, another, third} {
		f.group.members[0].accuse(netip.MustParseAddr(client), os.ErrDeadlineExceeded)
	}
	f.ask(1)
	awaitVerdict(t, f.group)
	f.wantHealthy(true)
}

func TestTheCheckNamesAHostThatTheServerHasAnswered(t *testing.T) {
	_, server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Host != "app.example.com" {
			panic(http.ErrAbortHandler)
		}
	})
	f, r := newFarm(t, of(server)), post("/")
	r.Host = []byte("app.example.com")
	f.send(r, callFrom(another))
	f.sweep(2)
	f.suffer("/", one, one, one)
	f.wantHealthy(true)
}

func TestAFailedCheckWaitsForTheClientsThatWereAnsweredLately(t *testing.T) {
	_, server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api" {
			panic(http.ErrAbortHandler)
		}
	})
	for name, then := range map[string]func(*farm){
		"they fail too": func(f *farm) { f.suffer("/", another) },
		"they are gone": func(f *farm) { f.sweep(1); f.suffer("/", one) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, of(server))
			f.send(post("/api"), callFrom(one))
			f.send(post("/api"), callFrom(another))
			f.sweep(1)
			f.suffer("/", one, one, one, one)
			f.wantHealthy(true)
			then(f)
			f.wantHealthy(false)
		})
	}
}

func TestALostSharedConnectionIsNotManyClientsFailures(t *testing.T) {
	var waiting atomic.Int64
	type key struct{}
	f := newFarm(t, of(serveOver(t, config.H2C, &http.Server{
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context { return context.WithValue(ctx, key{}, conn) },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if waiting.Add(1); r.URL.Path == "/poison" {
				r.Context().Value(key{}).(net.Conn).Close()
			}
			gullible(w, r)
		}),
	})))
	f.ask(1)
	failed := make(chan error)
	for _, client := range []string{one, another, third} {
		go func() { _, err := f.group.RoundTrip(post("/slow"), callFrom(client)); failed <- err }()
	}
	must.Eventually(t, "the bystanders", func() bool { return waiting.Load() == 4 })
	_ = f.fail(post("/poison"))
	_, _, _ = <-failed, <-failed, <-failed
	awaitVerdict(t, f.group)
	f.wantHealthy(true)
}

func TestOneClientsSlowCallsTakeOutOnlyAnRPCServerThatGivesNoPong(t *testing.T) {
	for _, pongs := range []bool{true, false} {
		r := newRPCRig(t)
		first := r.start(rpcwire.Frame{})
		r.accept().answer()
		first.want(http.StatusOK)
		for range maxFailures {
			ended := make(chan struct{})
			call := &RPC{Call: callFrom(one), ResponseTimeout: time.Millisecond, Done: func(RPCOutcome, string) { close(ended) }}
			call.Start(t.Context(), r.group)
			<-ended
		}
		r.server.pools.sweep()
		r.server.pools.sweep()
		check := r.accept()
		if ping := check.expect(rpcwire.Ping); pongs {
			_, _ = check.Write(rpcwire.Frame{ID: ping.ID, Type: rpcwire.Pong}.Append(nil))
		}
		check.Close()
		awaitVerdict(t, r.group)
		if down := r.group.members[0].health.down.Load(); down == pongs {
			t.Errorf("pongs is %v, and down %v", pongs, down)
		}
	}
}

func TestAFullBacklogTakesATCPServerOutOnlyIfItStaysFull(t *testing.T) {
	for refusals, healthy := range map[int64]bool{maxFailures: true, maxFailures + 1: false} {
		server := naming(t, "a", 1)
		server.Protocol = config.ProtocolTCP
		f := newFarm(t, of(server))
		f.beforeDial = func(_ context.Context, address string) (string, error) {
			if f.dials.Load() <= refusals {
				return "", &net.OpError{Op: "dial", Err: syscall.EAGAIN}
			}
			return address, nil
		}
		for range maxFailures {
			_, _ = f.group.Connect(&tcpClient{ctx: t.Context()}, callFrom(one))
		}
		awaitVerdict(t, f.group)
		f.wantHealthy(healthy)
	}
}

func TestAHeadOverTheServersLimitGets431AndIsNotSent(t *testing.T) {
	// net/http announces its limit with room for ten fields' overhead.
	const limit = 1000 + 10*32
	f := newFarm(t, of(serveOver(t, config.H2C, &http.Server{MaxHeaderBytes: 1000, Handler: http.HandlerFunc(tellPeer)})))
	sized := func(size int) *message.Request {
		r := post("/")
		r.Host = []byte("h")
		rest := len(":methodPOST:schemehttp:path/:authorityhcontent-length0cookie") + 6*32
		r.Header.Add("Cookie", strings.Repeat("x", size-rest))
		return r
	}
	before := f.send(sized(limit), Call{})
	for _, size := range []int{limit + 1, 4 * limit, 40 * limit} {
		err := f.fail(sized(size))
		if refusal, _ := errors.AsType[*message.Refusal](err); refusal == nil || refusal.Status != http.StatusRequestHeaderFieldsTooLarge {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
	if after, got := f.ask(1), f.server(0); after != before || got.Failures != 0 {
		t.Errorf("the connection went from %s to %s, with %+v", before, after, got)
	}
}

func TestALookUpThatLacksADescriptorIsOurShortage(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{syscall.EMFILE: true, syscall.ENOBUFS: true, syscall.ECONNREFUSED: false} {
		resolver := &net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("socket", errno)}
		}}
		_, err := (&net.Dialer{Resolver: resolver}).DialContext(t.Context(), "tcp", "app.example.com:80")
		if isOurShortage(err) != want {
			t.Errorf("%v: want %v", err, want)
		}
	}
	if isOurShortage(io.EOF) || isOurShortage(nil) {
		t.Error("any outcome is a shortage")
	}
}
