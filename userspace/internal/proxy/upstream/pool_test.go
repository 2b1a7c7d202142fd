package upstream

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/proxyproto"
)

func TestEachWorkerReusesItsLatestConnection(t *testing.T) {
	_, server := serve(t, tellPeer)
	f := newFarm(t, of(server))
	first, second := f.begin(Call{}), f.begin(Call{})
	earlier, latest := f.finish(first), f.finish(second)
	if got := f.finish(f.begin(Call{Worker: 3})); got == earlier || got == latest {
		t.Error("a worker used another's connection")
	}
	if got := f.ask(1); got != latest {
		t.Errorf("used %s, want %s", got, latest)
	}
}

func TestAChangedRecordIsFollowedUnderSteadyTraffic(t *testing.T) {
	record, moved := naming(t, "old", 1), naming(t, "new", 1)
	f := newFarm(t, of(at("app.test:80")))
	f.beforeDial = func(context.Context, string) (string, error) { return record.Address.Address, nil }
	f.ask(1)
	record = moved
	for range maxNamedSweeps {
		busy := f.begin(Call{})
		f.sweep(1)
		f.finish(busy)
	}
	if got := f.ask(1); got != "new" || f.dials.Load() != 2 {
		t.Errorf("%s answered after %d dials", got, f.dials.Load())
	}
}

func TestAFullStackTakesNoMore(t *testing.T) {
	var stack idleStack
	for i := range maxIdle + 1 {
		if stack.put(&connection{server: new(server)}) != (i < maxIdle) {
			t.Fatalf("wrong answer to connection %d", i)
		}
	}
}

func TestAClosedConnectionIsNotReused(t *testing.T) {
	origin, server := serve(t, tellPeer)
	f := newFarm(t, of(server))
	reply := f.begin(Call{})
	used := reply.(*exchange).carrier.(*connection)
	f.finish(reply)
	origin.CloseClientConnections()
	must.Eventually(t, "the close", func() bool { return !used.Reusable() })
	f.ask(1)
}

func TestARetiredServerFinishesItsExchangesAndKeepsNothing(t *testing.T) {
	_, server := serve(t, tellPeer)
	f := newFarm(t, of(server))
	reply := f.begin(Call{})
	f.pools.Activate(&Set{})
	if f.finish(reply) == "" || f.group.members[0].server.idle.of(0).pop() != nil {
		t.Error("want a whole reply and an empty pool")
	}
}

func TestFailuresAreAllCountedButSeldomLogged(t *testing.T) {
	origin, server := serve(t, tellPeer)
	f := newFarm(t, of(server))
	origin.Close()
	for range 20 {
		_ = f.fail(post("/"))
	}
	if lines := f.logged("upstream failed"); f.pools.Failures() != 20 || lines == 0 || lines > 5 {
		t.Errorf("%d failures in %d lines", f.pools.Failures(), lines)
	}
}

func TestTheLastAttemptIsDescribed(t *testing.T) {
	gone, first := serve(t, tellPeer)
	second := naming(t, "b", 1)
	gone.Close()
	f := newFarm(t, of(first, second))
	var tried Attempt
	f.finish(f.begin(Call{Tried: &tried}))
	if tried.Server != second.URL || tried.Status != http.StatusOK || tried.Connect <= 0 || tried.Head < tried.Connect {
		t.Errorf("got %+v", tried)
	}
}

// expectProxyHeaders answers each request with its connection's PROXY addresses, and keeps alive.
func expectProxyHeaders(t *testing.T) config.Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	answer := func(conn net.Conn) {
		defer conn.Close()
		source, destination, err := proxyproto.Read(conn)
		requests := bufio.NewReader(conn)
		for text := fmt.Sprint(source, destination); err == nil; {
			if _, err = http.ReadRequest(requests); err == nil {
				status := map[bool]int{true: http.StatusTeapot, false: http.StatusOK}[source.IsValid()]
				_, err = fmt.Fprintf(conn, "HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%s", status, len(text), text)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return at(listener.Addr().String())
}

func TestAProxyHeaderSpeaksForOneClientAndAProbesForNone(t *testing.T) {
	for _, version := range []int{1, 2} {
		f := newFarm(t, config.Upstream{Servers: []config.Server{expectProxyHeaders(t)}, ProxyProtocol: version})
		for _, client := range []string{"198.18.0.1:1000", "198.18.0.2:2000"} {
			call := Call{Client: netip.MustParseAddrPort(client), Local: netip.MustParseAddrPort("198.19.0.1:443")}
			if got := f.finish(f.begin(call)); got != client+" 198.19.0.1:443" {
				t.Errorf("version %d told the server %s for %s", version, got, client)
			}
		}
		p := prober{server: f.group.members[0].server, checks: config.Health{Path: "/", Timeout: time.Minute}}
		if err := p.probe(t.Context()); err != nil {
			t.Errorf("version %d: %v", version, err)
		}
	}
}

func TestOnlyAGroupOfHTTP2ServersNeverSpeaksHTTP1(t *testing.T) {
	for _, protocol := range []string{config.HTTP1, config.Negotiate, config.H2C} {
		first, second := at("198.18.0.1:80"), at("198.18.0.2:80")
		first.Protocol, second.Protocol = config.H2C, protocol
		if got := newFarm(t, of(first, second)).group.MaySpeakHTTP1(); got != (protocol != config.H2C) {
			t.Errorf("h2c beside %s: got %v", protocol, got)
		}
	}
}
