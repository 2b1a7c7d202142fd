package upstream

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/proxyproto"
)

// A toldListener strips each connection's PROXY header, and counts those that are open.
type toldListener struct {
	net.Listener
	open atomic.Int64
}

type toldConn struct {
	net.Conn
	source netip.AddrPort
}

func (c toldConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.source) }

func (l *toldListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	source, _, _ := proxyproto.Read(conn)
	return toldConn{conn, source}, nil
}

// serveTold returns an upstream that answers with the client that its PROXY header names.
func serveTold(t *testing.T, protocol string) (*toldListener, config.Upstream) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &toldListener{Listener: inner}
	origin := &http.Server{Handler: http.HandlerFunc(tellPeer), Protocols: new(http.Protocols), ConnState: func(_ net.Conn, state http.ConnState) {
		l.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}}
	origin.Protocols.SetHTTP1(true)
	origin.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = origin.Serve(l) }()
	t.Cleanup(func() { origin.Close() })
	server := at(l.Addr().String())
	server.Protocol = protocol
	return l, config.Upstream{Servers: []config.Server{server}, ProxyProtocol: 2}
}

func (l *toldListener) awaitOpen(t *testing.T, want int64) {
	t.Helper()
	must.Eventually(t, "connections to close", func() bool { return l.open.Load() == want })
}

func (f *farm) toldVisitor() visitor {
	v := f.visitor()
	v.call.Local = netip.MustParseAddrPort("198.19.0.1:443")
	return v
}

func (v visitor) wantTold(dials int64) {
	v.Helper()
	if got := v.present(""); got != v.call.Client.String() || v.dials.Load() != dials {
		v.Fatalf("%s was taken for %s after %d dials, want %d", v.call.Client, got, v.dials.Load(), dials)
	}
}

func eachVersion(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range []string{config.HTTP1, config.H2C} {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func TestAProxyHeadersConnectionServesOneClientOnOneConnectionAndEndsWithIt(t *testing.T) {
	eachVersion(t, func(t *testing.T, protocol string) {
		l, upstream := serveTold(t, protocol)
		f := newFarm(t, upstream)
		alice, elsewhere := f.toldVisitor(), f.toldVisitor()
		bob := alice.from(2)
		alice.wantTold(1)
		bob.wantTold(2)
		elsewhere.wantTold(3)
		f.reload(upstream)
		for _, v := range []visitor{alice, bob, elsewhere} {
			v.wantTold(3)
		}
		alice.peer.End()
		l.awaitOpen(t, 1)
		f.pools.closeIdlePins()
		l.awaitOpen(t, 0)
		elsewhere.wantTold(4)
	})
}

func TestASpareRestsNoLongerThanAPooledConnection(t *testing.T) {
	eachVersion(t, func(t *testing.T, protocol string) {
		l, upstream := serveTold(t, protocol)
		f := newFarm(t, upstream)
		v := f.toldVisitor()
		v.wantTold(1)
		f.wait(briefRest)
		v.wantTold(2) // a POST
		f.wait(config.DefaultUpstreamIdle)
		f.sweep(1)
		l.awaitOpen(t, 0)
		v.wantTold(3)
		upstream.Unpooled = true
		f.reload(upstream)
		v.wantTold(4)
		v.wantTold(5)
		l.awaitOpen(t, 0)
	})
}

func TestSparesAreBoundedForEachConnectionAndEachServer(t *testing.T) {
	l, upstream := serveTold(t, config.HTTP1)
	f := newFarm(t, upstream)
	proxy := f.toldVisitor()
	for host := range byte(2 * maxIdlePins) {
		proxy.from(host).present("")
	}
	l.awaitOpen(t, maxIdlePins)
	waiting := f.group.members[0].server.spares.of(0)
	waiting.Add(maxIdle - maxIdlePins)
	f.toldVisitor().present("")
	l.awaitOpen(t, maxIdlePins)
	if proxy.peer.End(); waiting.Load() != maxIdle-maxIdlePins {
		t.Errorf("%d are counted", waiting.Load())
	}
}

func TestASpareLeavesTheBalanceAlone(t *testing.T) {
	_, upstream := serveTold(t, config.HTTP1)
	_, second := serveTold(t, config.HTTP1)
	upstream.Servers = append(upstream.Servers, second.Servers...)
	f := newFarm(t, upstream)
	v := f.toldVisitor()
	for range 6 {
		v.present("")
	}
	if f.server(0).Requests != 3 || f.dials.Load() != 2 {
		t.Errorf("got %+v after %d dials", f.pools.Report(), f.dials.Load())
	}
}

func TestLargeHeadsReuseOnlyTheirOwnClientsConnection(t *testing.T) {
	f := newFarm(t, of(serveOver(t, config.H2C, &http.Server{MaxHeaderBytes: 4 * maxSharedHead, Handler: http.HandlerFunc(tellPeer)})))
	large := func(v visitor, size int) *message.Request {
		r := v.request("")
		r.Header.Add("Cookie", strings.Repeat("x", size))
		return r
	}
	alice := f.visitor()
	bob := alice.from(2)
	first := f.send(large(alice, maxSharedHead), alice.call)
	if first == f.send(large(bob, maxSharedHead), bob.call) || first == bob.present("") {
		t.Error("another client got the connection")
	}
	if reply, err := f.group.RoundTrip(large(alice, 5*maxSharedHead), alice.call); err == nil {
		t.Fatalf("a head over the limit got %s", f.finish(reply))
	}
	if again := f.send(large(alice, maxSharedHead), alice.call); again != first {
		t.Errorf("the connection went from %s to %s", first, again)
	}
}

func TestASpareWithAnUnreadReplyIsNotKept(t *testing.T) {
	l, upstream := serveTold(t, config.HTTP1)
	v := newFarm(t, upstream).toldVisitor()
	reply := v.hold("")
	_, _ = io.CopyN(io.Discard, reply, 1)
	reply.Close()
	l.awaitOpen(t, 0)
}

func TestIdlePinsGiveWayUnlessASignInIsUnderWay(t *testing.T) {
	n, server := serveIntranet(t)
	f := newFarm(t, of(server))
	alice, bob, idler := f.visitor(), f.visitor(), f.visitor()
	idler.present("NTLM hello")
	f.wait(briefRest)
	alice.signIn("alice")
	bob.present("NTLM hello")
	f.pools.closeIdlePins()
	n.awaitOpen(t, 1)
	if got := bob.present("NTLM bob"); got != "bob" {
		t.Errorf("got %q", got)
	}
}
