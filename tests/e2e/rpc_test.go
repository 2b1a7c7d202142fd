package e2e_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// An rpcStage is an appliance with one worker before two servers. Method 1 leads to the one that the
// test plays, and method 2 to one that echoes.
type rpcStage struct {
	*rig.Appliance
	t             *testing.T
	host          rig.Host
	address, echo string
	server        net.Listener
}

// startRPC takes further keys of the file, of the listener, and of method 1's route.
func startRPC(t *testing.T, top, listener, route string) *rpcStage {
	t.Parallel()
	s := &rpcStage{t: t, host: rig.Loopback(t), address: rig.FreeAddress()}
	s.server, s.echo = s.host.Listen(rig.FreeAddress()), serveEchoes(t, s.host.Listen(rig.FreeAddress()), "")
	s.Appliance = s.host.Cutwater(`
engine: {workers: 1}
%s
listeners:
  - address: "%s"
    protocol: rpc
    %s
    routes:
      - {rpc_methods: 1, proxy: "rpc://%s", %s}
      - {rpc_methods: 2, proxy: "rpc://%s"}
`, top, s.address, listener, s.server.Addr(), route, s.echo)
	return s
}

func (s *rpcStage) dial() *framePeer   { return dialFrames(s.t, s.host, s.address) }
func (s *rpcStage) accept() *framePeer { return acceptFrames(s.t, s.server) }

type rpcCounters struct{ Connections, Open, Calls, Refused, Unrouted, Limited, Failed uint64 }

func (s *rpcStage) counters() rpcCounters {
	return rig.Read[struct{ RPC rpcCounters }](s.Appliance, "stats").RPC
}

func TestRPCIsRoutedByMethodAndSourceOverEveryTransport(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, certificate, dir := rig.Loopback(t), rig.NewCertificate(t), rig.TempDir(t)
		must.Succeed(t, os.Chmod(dir, 0o777))
		pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
		must.Succeed(t, err)
		local, err := net.Listen("unix", "@"+filepath.Base(dir))
		must.Succeed(t, err)
		overTCP, overUnix := serveEchoes(t, host.Listen(rig.FreeAddress()), "tcp:"), serveEchoes(t, local, "unix:")
		overTLS := serveEchoes(t, tls.NewListener(host.Listen(rig.FreeAddress()), &tls.Config{Certificates: []tls.Certificate{pair}}), "tls:")
		plain, secure, socket := rig.FreeAddress(), rig.FreeAddress(), filepath.Join(dir, "rpc.sock")
		host.Cutwater(`
engine: {driver: %s}
listeners:
  - address: "%s"
    protocol: rpc
    routes: &routes
      - {from: 127.0.0.9, proxy: "rpc+unix://%[7]s"}
      - {rpc_methods: [0-9, 4294967295], proxy: "rpc://%[6]s"}
      - {rpc_methods: 10-19, routes: [{rpc_methods: 10, proxy: secure}]}
      - {rpc_methods: 5-20, proxy: "rpc+unix://%[7]s"}
  - {address: "%[3]s", protocol: rpc, tls: %[4]s, routes: *routes}
  - {address: "unix:%[5]s", protocol: rpc, routes: *routes}
upstreams:
  secure: {servers: "rpc+tls://%[8]s", tls: {ca: %[9]s, server_name: app.test}}
`, driver, plain, secure, certificate.YAML(), socket, overTCP, overUnix, overTLS, certificate.CertFile)

		encrypted, err := tls.Dial("tcp", secure, certificate.Client())
		must.Succeed(t, err)
		near, err := net.Dial("unix", socket)
		must.Succeed(t, err)
		large := strings.Repeat("0123456789", 300_000)
		for _, client := range []*framePeer{dialFrames(t, host, plain), newFramePeer(t, encrypted), newFramePeer(t, near)} {
			for method, prefix := range map[uint32]string{0: "tcp:", 9: "tcp:", 1<<32 - 1: "tcp:", 10: "tls:", 20: "unix:"} {
				client.wantEcho(method, prefix)
				client.send(requestFrame(1, method, large))
				client.wantAnswer(1, prefix+large)
			}
			client.send(requestFrame(1, 11, "a group never falls through"), requestFrame(2, 21, "no route"))
			client.wantError(1, rpcwire.CodeNoMethod)
			client.wantError(2, rpcwire.CodeNoMethod)
		}
		dialFrames(t, host.From(netip.MustParseAddr("127.0.0.9")), plain).wantEcho(0, "unix:")
	})
}

func TestRPCClientsShareAConnectionUnderNewIDs(t *testing.T) {
	s := startRPC(t, "", "", "")
	first, second := s.dial(), s.dial()
	first.send(rpcwire.Frame{ID: 7, Method: 1, Flags: rpcwire.HasChecksum, Body: []byte("first")})
	server := s.accept()
	a := server.expect(rpcwire.Request)
	second.send(rpcwire.Frame{ID: 7, Method: 1, Flags: rpcwire.OneWay}, requestFrame(7, 1, "second"))
	aside := s.accept()
	oneWay, b := aside.expect(rpcwire.Request), server.expect(rpcwire.Request)
	if a.ID == b.ID || a.Flags != rpcwire.HasChecksum || oneWay.Flags != rpcwire.OneWay || b.Method != 1 {
		t.Fatalf("the server got %+v, %+v and %+v", a, oneWay, b)
	}
	aside.respond(oneWay.ID, "unasked")
	aside.settle()
	server.respond(b.ID, string(b.Body))
	second.wantAnswer(7, "second")
	server.send(rpcwire.Frame{ID: a.ID, Type: rpcwire.Response, Flags: rpcwire.HasChecksum, Body: a.Body})
	first.wantAnswer(7, "first")
	server.settle()

	// Some clients take code 0 for success.
	for sent, want := range map[byte]uint32{200: 200, 0: rpcwire.CodeInternal} {
		first.send(requestFrame(8, 1, ""))
		server.send(rpcwire.Frame{ID: server.expect(rpcwire.Request).ID, Type: rpcwire.Error, Body: []byte{sent, 0, 0, 0, 0, 0, 0, 0}})
		first.wantError(8, want)
	}
}

func TestRPCOneWayCallsArriveInOrderAfterTheirClientHasLeft(t *testing.T) {
	s := startRPC(t, "", "", "")
	client := s.dial()
	for id := range uint32(20) {
		client.send(rpcwire.Frame{ID: id, Method: 1, Flags: rpcwire.OneWay, Body: fmt.Append(nil, id)})
	}
	client.Close()
	server := s.accept()
	for id := range 20 {
		if got := server.expect(rpcwire.Request); string(got.Body) != fmt.Sprint(id) {
			t.Fatalf("got %q, want %d", got.Body, id)
		}
	}
}

func TestRPCCancelsReachTheServerAndOnlyTheirOwnCall(t *testing.T) {
	s := startRPC(t, "", "", "")
	client, other := s.dial(), s.dial()
	other.send(requestFrame(5, 1, ""))
	server := s.accept()
	others := server.expect(rpcwire.Request)
	client.send(requestFrame(5, 1, ""), requestFrame(6, 1, ""))
	cancelled, left := server.expect(rpcwire.Request), server.expect(rpcwire.Request)

	client.send(rpcwire.Frame{ID: 5, Type: rpcwire.Cancel})
	if got := server.expect(rpcwire.Cancel); got.ID != cancelled.ID {
		t.Fatalf("call %d was cancelled, want %d", got.ID, cancelled.ID)
	}
	server.respond(cancelled.ID, "anyway")
	client.wantAnswer(5, "anyway")
	client.Close()
	if got := server.expect(rpcwire.Cancel); got.ID != left.ID {
		t.Fatalf("call %d was cancelled, want %d", got.ID, left.ID)
	}
	server.respond(others.ID, "kept")
	other.wantAnswer(5, "kept")
}

func TestRPCCarriesTheTimeThatRemains(t *testing.T) {
	s := startRPC(t, "", "", "timeouts: {response: 2h}")
	client := s.dial()
	timed := func(id uint32, timeout time.Duration) rpcwire.Frame {
		return rpcwire.Frame{ID: id, Method: 1, Flags: rpcwire.HasTimeout, Timeout: timeout, Body: []byte("body")}
	}
	client.send(timed(1, 0))
	client.wantError(1, rpcwire.CodeTimeout)
	client.send(timed(2, 3*time.Hour))
	server := s.accept()
	if got := server.expect(rpcwire.Request); got.Timeout > 2*time.Hour || got.Timeout < time.Hour || string(got.Body) != "body" {
		t.Fatalf("the server got %+v, want the route's two hours", got)
	}

	// Another client's call runs out while this one is half sent, so that much time has passed.
	wire := timed(3, time.Hour).Append(nil)
	client.write(wire[:len(wire)-1])
	must.Eventually(t, "the header is read", func() bool { return s.counters().Calls == 3 })
	hasty := s.dial()
	hasty.send(timed(1, 500*time.Millisecond))
	hasty.wantError(1, rpcwire.CodeTimeout)
	expired := server.expect(rpcwire.Request)
	if got := server.expect(rpcwire.Cancel); got.ID != expired.ID {
		t.Fatalf("call %d was cancelled, want %d", got.ID, expired.ID)
	}
	client.write(wire[len(wire)-1:])
	if got := server.expect(rpcwire.Request); got.Timeout > time.Hour-499*time.Millisecond || got.Timeout < time.Hour/2 {
		t.Fatalf("the server got %s of an hour", got.Timeout)
	}

	hasty.send(requestFrame(1, 1, ""))
	later := server.expect(rpcwire.Request)
	server.respond(expired.ID, "late")
	server.respond(later.ID, "timely")
	hasty.wantAnswer(1, "timely")
}

func TestRPCWithoutADeadlineEndsAtTheRoutesTimeout(t *testing.T) {
	s := startRPC(t, "", "", "timeouts: {response: 100ms}")
	client := s.dial()
	client.send(requestFrame(1, 1, ""))
	client.wantError(1, rpcwire.CodeTimeout)
	client.wantEcho(2, "")
}

func TestRPCOverMaxMessageIsRefusedFromItsHeaderAndReachesNobody(t *testing.T) {
	s := startRPC(t, "", "", "max_message: 10")
	client := s.dial()
	wire := requestFrame(1, 1, "eleven long").Append(nil)
	client.write(wire[:rpcwire.HeaderSize])
	client.wantError(1, rpcwire.CodeExhausted)
	client.write(wire[rpcwire.HeaderSize:])
	client.send(requestFrame(2, 1, "just right"), requestFrame(3, 1, ""))
	server := s.accept()
	fitting := server.expect(rpcwire.Request)
	if string(fitting.Body) != "just right" {
		t.Fatalf("the server got %q", fitting.Body)
	}
	server.respond(fitting.ID, "eleven long")
	client.wantError(2, rpcwire.CodeExhausted)
	server.respond(server.expect(rpcwire.Request).ID, "just right")
	client.wantAnswer(3, "just right")
}

func TestRPCLostServerFailsItsCallsAndLeavesClientsConnected(t *testing.T) {
	s := startRPC(t, "", "", "")
	client := s.dial()
	client.send(requestFrame(1, 1, "never sent again"))
	server := s.accept()
	server.expect(rpcwire.Request)
	server.Close()
	client.wantError(1, rpcwire.CodeClosed)

	client.send(requestFrame(2, 1, "second"))
	server = s.accept()
	got := server.expect(rpcwire.Request)
	server.respond(got.ID, string(got.Body))
	client.wantAnswer(2, "second")

	client.send(requestFrame(3, 1, ""))
	server.expect(rpcwire.Request)
	s.server.Close()
	server.write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	client.wantError(3, rpcwire.CodeClosed)
	client.send(requestFrame(4, 1, ""))
	client.wantError(4, rpcwire.CodeClosed)
	if got, want := s.counters(), (rpcCounters{Connections: 1, Open: 1, Calls: 4, Failed: 3}); got != want {
		t.Errorf("the counters are %+v, want %+v", got, want)
	}
}

func TestRPCClientThatReadsNothingDelaysNoOtherAndHasABoundedBacklog(t *testing.T) {
	const calls = 96
	s := startRPC(t, "", "", "")
	slow, quick := s.dial(), s.dial()
	for id := range uint32(calls) {
		slow.send(requestFrame(id, 1, ""))
	}
	slow.settle()
	quick.send(requestFrame(1, 1, ""))
	server, mebibyte := s.accept(), strings.Repeat("x", 1<<20)
	for range calls {
		server.respond(server.expect(rpcwire.Request).ID, mebibyte)
	}
	server.respond(server.expect(rpcwire.Request).ID, "behind them all")
	quick.wantAnswer(1, "behind them all")

	outcomes := map[rpcwire.Type]int{}
	for range calls {
		outcomes[slow.next(false).Type]++
	}
	if outcomes[rpcwire.Response] < 24 || outcomes[rpcwire.Error] == 0 {
		t.Errorf("the slow client got %v by type, want 24 MiB or more of answers, and errors for the rest", outcomes)
	}
	slow.wantEcho(2, "")
}

func TestRPCServerThatReadsNothingDelaysNoOtherAndHasABoundedBacklog(t *testing.T) {
	s := startRPC(t, "", "", "")
	client, body := s.dial(), strings.Repeat("x", 4<<20)
	for id := range uint32(100) {
		client.send(requestFrame(id, 1, body), requestFrame(1000, 2, "past it"))
		if frame := client.next(false); frame.Type == rpcwire.Error {
			if code, _, _ := rpcwire.ParseFailure(frame.Body); frame.ID != id || code != rpcwire.CodeExhausted {
				t.Fatalf("call %d got code %d", frame.ID, code)
			}
			client.wantAnswer(1000, "past it")
			return
		}
	}
	t.Error("400 MiB were taken for a server that reads nothing")
}

func TestRPCOpenCallsAreBoundedForEachConnection(t *testing.T) {
	s := startRPC(t, "", "", "")
	client := s.dial()
	var calls []rpcwire.Frame
	for id := range uint32(1024) {
		calls = append(calls, requestFrame(id, 1, ""))
	}
	client.send(calls...)
	client.settle()
	client.send(requestFrame(2000, 2, ""))
	client.wantError(2000, rpcwire.CodeExhausted)
	s.dial().wantEcho(2, "")
}

func TestRPCPingsKeepAClientAliveAndSilenceEndsIt(t *testing.T) {
	s := startRPC(t, "", "timeouts: {idle: 1500ms}", "")
	silent, answering := s.dial(), s.dial()
	for range 5 {
		answering.send(rpcwire.Frame{ID: answering.expect(rpcwire.Ping).ID, Type: rpcwire.Pong})
	}
	answering.wantEcho(2, "")
	silent.wantClosed()
	awaitAbuse(t, s.Appliance, map[string]uint64{})
}

func TestRPCAbuseEndsItsConnectionAndIsCounted(t *testing.T) {
	s := startRPC(t, "", "timeouts: {header: 300ms}", "")
	innocent, call := s.dial(), requestFrame(1, 1, "body").Append(nil)
	damaged := rpcwire.Frame{Method: 2, Flags: rpcwire.HasChecksum}.Append(nil)
	damaged[len(damaged)-1]++
	want := map[string]uint64{}
	for _, o := range []struct {
		kind string
		wire []byte
	}{
		{"rpc_protocol", []byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n")},
		{"rpc_protocol", damaged},
		{"rpc_protocol", slices.Concat(call, call)},
		{"rpc_protocol", slices.Concat(call[:14], []byte{1, 0, 0, 1, 1})}, // 16 MiB and a byte
		{"slow_headers", call[:5]},
		{"rpc_messages", slices.Repeat(rpcwire.Frame{Type: rpcwire.Ping}.Append(nil), floodLength)},
		{"rpc_messages", slices.Repeat(rpcwire.Frame{Type: rpcwire.Cancel}.Append(nil), floodLength)},
		{"rpc_messages", slices.Repeat(rpcwire.Frame{Type: rpcwire.Response}.Append(nil), floodLength)},
	} {
		offender := dialFrames(t, s.host.From(netip.MustParseAddr("127.0.0.77")), s.address)
		_, _ = offender.Write(o.wire) // a flood is cut short
		offender.wantClosed()
		want[o.kind]++
		awaitAbuse(t, s.Appliance, want)
		innocent.wantEcho(2, "")
	}
	if bans := s.Bans(); len(bans) > 0 {
		t.Errorf("nothing asked for %v", bans)
	}
}

func TestRPCFloodEarnsABanThatClosesItsSourcesConnections(t *testing.T) {
	s := startRPC(t, "firewall: {abuse: {ban: 10m}}", "", "")
	source := s.host.From(netip.MustParseAddr("127.0.0.77"))
	quiet := dialFrames(t, source, s.address)
	quiet.wantEcho(2, "")
	_, _ = dialFrames(t, source, s.address).Write(slices.Repeat(rpcwire.Frame{Type: rpcwire.Pong}.Append(nil), floodLength)) // it is cut short
	quiet.wantClosed()
	if ban := onlyBan(t, s.Appliance); !strings.HasPrefix(ban.Prefix, "127.0.0.77") {
		t.Errorf("the ban is %+v", ban)
	}
	s.dial().wantEcho(2, "")
}

func TestRPCKnowsItsClientByThePROXYHeader(t *testing.T) {
	s := startRPC(t, fmt.Sprintf("trusted_proxies: [%s]", balancer), "proxy_protocol: true", "from: "+relayedClient)
	open := func(header string) *framePeer {
		client := dialFrames(t, s.host.From(balancer), s.address)
		client.write(requestFrame(1, 1, "with the header").Append([]byte(header)))
		return client
	}
	client, other := open(textHeader), open("PROXY TCP4 198.18.0.8 198.18.0.1 4000 80\r\n")
	other.wantError(1, rpcwire.CodeNoMethod)
	server := s.accept()
	got := server.expect(rpcwire.Request)
	server.respond(got.ID, string(got.Body))
	client.wantAnswer(1, "with the header")

	s.Do("ban", relayedClient)
	client.wantClosed()
	other.wantEcho(2, "")
}

func TestRPCLimitCountsCallsAndEndsInABan(t *testing.T) {
	s := startRPC(t, "", "", "limit: {requests: 1/h, ban: 10m, ban_after: 3}")
	client := dialFrames(t, s.host.From(netip.MustParseAddr("127.0.0.77")), s.address)
	client.send(requestFrame(1, 1, ""), requestFrame(2, 1, ""))
	client.wantError(2, rpcwire.CodeExhausted)
	client.wantEcho(2, "")
	client.send(requestFrame(3, 1, ""), requestFrame(4, 1, ""))
	client.wantClosed()
	onlyBan(t, s.Appliance)
	if got := s.counters(); got.Limited != 3 {
		t.Errorf("the counters are %+v", got)
	}
}

func TestRPCReloadKeepsConnectionsAndCallsAndChangesRoutes(t *testing.T) {
	s := startRPC(t, "", "", "")
	client := s.dial()
	client.send(requestFrame(1, 1, ""))
	server := s.accept()
	open := server.expect(rpcwire.Request)
	s.Configure(`listeners: [{address: "%s", protocol: rpc, routes: [{proxy: "rpc://%s"}]}]`, s.address, s.echo)
	s.Do("reload")
	client.wantEcho(1, "")
	server.respond(open.ID, "from before")
	client.wantAnswer(1, "from before")
	server.wantClosed()
}

func TestRPCStopAnswersOpenCallsAndThenCloses(t *testing.T) {
	s := startRPC(t, "", "", "")
	busy, idle := s.dial(), s.dial()
	idle.settle()
	busy.send(requestFrame(1, 1, ""))
	server := s.accept()
	open := server.expect(rpcwire.Request)
	s.Daemon.Signal(syscall.SIGTERM)
	idle.wantClosed()
	must.Eventually(t, "new calls are refused", func() bool {
		busy.send(requestFrame(2, 2, ""))
		return busy.next(false).Type == rpcwire.Error
	})
	server.respond(open.ID, "finished")
	busy.wantAnswer(1, "finished")
	busy.wantClosed()
	s.Daemon.Wait()
}

func TestRPCGoesToTheNextServerAndProbesWantAPong(t *testing.T) {
	s := startRPC(t, "", "", "")
	s.Configure(`
listeners: [{address: "%s", protocol: rpc, routes: [{rpc_methods: 1, proxy: spare}, {proxy: probed}]}]
upstreams:
  spare: {servers: ["rpc://%s", "rpc://%s"]}
  probed: {servers: ["rpc://%s", "rpc://%[3]s"], health: {every: 50ms, timeout: 200ms, fails: 1, passes: 1}}
`, s.address, rig.FreeAddress(), s.echo, s.server.Addr())
	s.Do("reload")
	client := s.dial()
	for range 8 {
		client.wantEcho(1, "")
	}
	type server struct {
		Healthy bool
		Active  int
	}
	must.Eventually(t, "the mute server and the absent one are down", func() bool {
		var all []server
		for _, each := range rig.Read[struct{ Upstreams []struct{ Servers []server } }](s.Appliance, "upstreams").Upstreams {
			all = append(all, each.Servers...)
		}
		return slices.Equal(all, []server{{false, 0}, {true, 0}, {false, 0}, {true, 0}})
	})
	client.wantEcho(2, "")
	s.Do("drain", "spare", "rpc://"+s.echo)
	client.send(requestFrame(1, 1, ""))
	client.wantError(1, rpcwire.CodeClosed)
}

func TestRPCCallsAreLogged(t *testing.T) {
	for format, want := range map[string][]string{
		"combined": {`"RPC 2" 200 5 `, `"RPC 3" 404 `},
		"json":     {`"method":"2","protocol":"RPC","status":200,"bytes_sent":5,"bytes_received":5`, `"server":"rpc://`, `"status":404`},
	} {
		t.Run(format, func(t *testing.T) {
			path := filepath.Join(rig.TempDir(t), "access.log")
			s := startRPC(t, fmt.Sprintf("access_log: {path: %s, format: %s}", path, format), "", "")
			client := s.dial()
			client.wantEcho(2, "")
			client.send(requestFrame(1, 3, ""))
			client.wantError(1, rpcwire.CodeNoMethod)
			var text []byte
			must.Eventually(t, "two lines are logged", func() bool {
				text, _ = os.ReadFile(path) // it may not exist yet
				return strings.Count(string(text), "\n") == 2
			})
			wantText(t, string(text), want...)
			wantText(t, s.Do("stats").Stdout, "2 calls", "1 unrouted")
		})
	}
}

func TestRPCTypedPeersWorkThroughTheProxyAndALargeRequestFailsNoSmallOne(t *testing.T) {
	s := startRPC(t, "", "", "")
	const method = rpc.Method[string, string](1)
	server, started, cancelled := &rpc.Server{Limits: rpc.Limits{MaxMessage: 1 << 20}}, make(chan struct{}), make(chan error, 1)
	method.Handle(server, func(ctx context.Context, text string) (string, error) {
		if text == "wait" {
			close(started)
			<-ctx.Done()
			cancelled <- ctx.Err()
		}
		return text + "!", nil
	})
	go server.Serve(s.server) //nolint:errcheck // it ends only because the server is closed
	defer server.Close()
	connect := func() *rpc.Client {
		client := rpc.NewClient(s.dial().Conn, rpc.Limits{MaxMessage: 4 << 20})
		t.Cleanup(func() { client.Close() })
		return client
	}

	var callers sync.WaitGroup
	waiting, cancel := context.WithCancel(t.Context())
	defer cancel()
	go method.Call(waiting, connect(), "wait") //nolint:errcheck // its handler reports
	select {
	case <-started:
	case <-time.After(rig.Patience):
		t.Fatal("the call did not arrive")
	}
	for c := range 8 {
		client := connect()
		for caller := range 64 {
			callers.Go(func() {
				for i := range 10 {
					text := fmt.Sprint(c, caller, i)
					if got, err := method.Call(t.Context(), client, text); got != text+"!" {
						t.Errorf("got %q and %v for %q", got, err, text)
						return
					}
				}
			})
		}
	}
	_, err := method.Call(t.Context(), connect(), strings.Repeat("x", 2<<20)) // over the server's own limit
	if failure, ok := errors.AsType[*rpc.Error](err); !ok || failure.Code != rpc.CodeClosed {
		t.Errorf("the large call got %v", err)
	}
	callers.Wait()
	if len(cancelled) > 0 {
		t.Fatal("the waiting call went with the large one")
	}
	cancel()
	if err := <-cancelled; !errors.Is(err, context.Canceled) { // the call's deadline bounds the wait
		t.Errorf("the handler ended with %v", err)
	}
}
