package upstream

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An intranet authenticates connections. The token "hello" gets a challenge, and a name that follows it
// on the same connection signs that in. So does "ticket:NAME" alone. It answers with the name,
// and only then reads the body.
type intranet struct {
	*httptest.Server
	open atomic.Int64
}

func newIntranet() *intranet {
	type session struct {
		challenged bool
		user       string
	}
	n := new(intranet)
	n.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := r.Context().Value(n).(*session)
		credentials := strings.Join(append(r.Header["Authorization"], r.Header["Proxy-Authorization"]...), " ")
		token := credentials[strings.LastIndexAny(credentials, " \t")+1:]
		name, isTicket := strings.CutPrefix(token, "ticket:")
		switch {
		case token == "hello":
			*s = session{challenged: true}
		case isTicket || s.challenged:
			*s = session{user: name}
		}
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Content-Length", strconv.Itoa(len(s.user)))
		if s.user == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, s.user)
		_ = http.NewResponseController(w).Flush()
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	n.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { return context.WithValue(ctx, n, new(session)) }
	n.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		n.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	return n
}

func serveIntranet(t *testing.T) (*intranet, config.Server) {
	n := newIntranet()
	n.Start()
	t.Cleanup(n.Close)
	return n, at(n.Listener.Addr().String())
}

func (n *intranet) awaitOpen(t *testing.T, want int64) {
	t.Helper()
	must.Eventually(t, "connections to close", func() bool { return n.open.Load() == want })
}

// A visitor is one client on one downstream connection.
type visitor struct {
	*farm
	peer *message.Peer
	call Call
}

func (f *farm) visitor() visitor {
	v := visitor{farm: f, peer: new(message.Peer)}
	f.Cleanup(v.peer.End)
	return v.from(1)
}

func (v visitor) from(host byte) visitor {
	v.call.Client = netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, 0, host}), 0)
	return v
}

func (v visitor) request(credentials string) *message.Request {
	r := post("/")
	if r.Peer = v.peer; credentials != "" {
		r.Header.Add("Authorization", credentials)
	}
	return r
}

func (v visitor) present(credentials string) string {
	v.Helper()
	return v.send(v.request(credentials), v.call)
}

// hold returns a reply that has yet to be read and closed.
func (v visitor) hold(credentials string) message.Reply {
	v.Helper()
	reply, err := v.group.RoundTrip(v.request(credentials), v.call)
	if err != nil {
		v.Fatal(err)
	}
	return reply
}

func (v visitor) signIn(name string) {
	v.Helper()
	if v.present("NTLM hello"); v.present("NTLM "+name) != name {
		v.Fatalf("%s could not sign in", name)
	}
}

func (v visitor) wantName(want string) {
	v.Helper()
	if got := v.present(""); got != want {
		v.Errorf("%v was taken for %q, want %q", v.call, got, want)
	}
}

func TestASignInServesOneClientOnOneConnectionAndEndsWithIt(t *testing.T) {
	n, server := serveIntranet(t)
	f := newFarm(t, of(server))
	alice := f.visitor()
	bob, question := alice.from(2), alice
	question.call.Subrequest = true
	alice.signIn("alice")
	bob.wantName("")
	question.wantName("")
	f.visitor().wantName("")
	if err := (prober{server: f.group.members[0].server, checks: config.Health{Path: "/", Timeout: time.Minute}}).probe(t.Context()); err == nil {
		t.Error("a probe was signed in")
	}
	bob.signIn("bob")
	alice.wantName("alice")

	unfinished := bob.hold("")
	alice.peer.End()
	n.awaitOpen(t, 2) // bob's, and the pooled one
	f.finish(unfinished)
	if alice.present("Negotiate ticket:alice") != "alice" {
		t.Error("a request that outlives its connection was not served")
	}
	n.awaitOpen(t, 1)
	f.visitor().wantName("")
	for range f.pools.pinSets.Range {
		t.Error("the pools still know the connection")
	}
}

func TestEverySpellingOfASignInIsKeptFromOthers(t *testing.T) {
	_, server := serveIntranet(t)
	f := newFarm(t, of(server))
	for _, field := range []string{"authorization", "Proxy-Authorization"} {
		for _, scheme := range []string{"NTLM ", "ntlm\t", "NEGOTIATE ", " Negotiate  ", "Nego2 ", "Kerberos ", "pku2u "} {
			alice := f.visitor()
			r := alice.request("Basic e30=")
			r.Header.Add(field, scheme+"ticket:alice")
			f.send(r, alice.call)
			f.visitor().wantName("")
			alice.wantName("alice")
		}
	}
	before, basic := f.dials.Load(), f.visitor()
	if basic.present("Basic e30="); f.dials.Load() != before || basic.peer.Attachment() != nil {
		t.Error("a scheme that authenticates requests did not use the pool")
	}
}

func TestSigningInWorksWhateverTheSettings(t *testing.T) {
	_, first := serveIntranet(t)
	_, second := serveIntranet(t)
	both := []config.Server{first, second}
	for _, upstream := range []config.Upstream{
		{Servers: both, Balance: config.RoundRobin},
		{Servers: both, Balance: config.LeastRequests},
		{Servers: both, Unpooled: true},
		{Servers: both, IdleTimeout: time.Second},
		serveTLS(t, newIntranet().Server, "h2", "http/1.1"),
	} {
		f := newFarm(t, upstream)
		alice := f.visitor()
		alice.wantName("")
		alice.present("NTLM hello")
		alice.wantName("") // must not disturb the challenge
		f.wait(maxChallengeRest - 1)
		f.sweep(1)
		f.reload(upstream)
		alice.present("NTLM alice")
		for range 2 {
			alice.wantName("alice")
			f.visitor().wantName("")
		}
	}
}

func TestASignInOverHTTP2HasAConnectionOfItsOwn(t *testing.T) {
	f := newFarm(t, of(serveH2C(t, 10, atOnce())))
	alice, shared := f.visitor(), f.get()
	if alice.present("Negotiate ticket:alice") == shared || f.get() != shared {
		t.Error("the credentials crossed a shared connection")
	}

	f = newFarm(t, serveTLS(t, httptest.NewUnstartedServer(http.HandlerFunc(tellVersion)), "h2", "http/1.1"))
	call := grpcCall()
	call.Header.Add("Authorization", "Negotiate ticket:alice")
	if plain, grpc := f.visitor().present("NTLM hello"), f.send(call, Call{}); plain != "HTTP/1.1" || grpc != "HTTP/2.0" {
		t.Errorf("a request went by %s, and gRPC by %s", plain, grpc)
	}
}

func TestASignInEndsWithItsServerOrItsTime(t *testing.T) {
	_, other := serveIntranet(t)
	for name, end := range map[string]func(*farm, config.Server){
		"removed": func(f *farm, _ config.Server) { f.reload(of(other)) },
		"idle":    func(f *farm, _ config.Server) { f.wait(config.DefaultUpstreamIdle); f.sweep(1) },
		"drained": func(f *farm, server config.Server) { f.pools.Drain([]Name{{"app", server.URL}}) },
	} {
		n, server := serveIntranet(t)
		f := newFarm(t, of(server, other))
		alice := f.visitor()
		alice.signIn("alice")
		if end(f, server); name != "drained" {
			n.awaitOpen(t, 0)
		}
		alice.wantName("")
		if name == "drained" {
			n.awaitOpen(t, 0)
		}
	}
}

func TestASignInIsNotLentToAnotherUpstreamOfTheSameServer(t *testing.T) {
	_, server := serveIntranet(t)
	f := newFarm(t, of(server))
	groups, set, err := f.pools.Build(map[string]config.Upstream{"app": of(server), "other": of(server)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	f.pools.Activate(set)
	alice := f.visitor()
	alice.signIn("alice")
	f.group = groups["other"]
	alice.wantName("")
	f.group = groups["app"]
	alice.wantName("alice")
}

func TestADownstreamConnectionKeepsOnlyItsLatestPins(t *testing.T) {
	n, server := serveIntranet(t)
	cdn := newFarm(t, of(server)).visitor()
	for host := range byte(maxIdlePins + 3) {
		cdn.from(host).signIn("user")
	}
	n.awaitOpen(t, maxIdlePins)
	cdn.from(2).wantName("")
	cdn.from(3).wantName("user")
}

func TestTheNextRequestWaitsOnlyForAReplyThatIsAllButOver(t *testing.T) {
	_, server := serveIntranet(t)
	alice := newFarm(t, of(server)).visitor()
	closeOnceAwaited := func(reply message.Reply) {
		pins := pinsOf(alice.peer)
		must.Eventually(t, "a waiter", func() bool {
			pins.mu.Lock()
			defer pins.mu.Unlock()
			return pins.released != nil
		})
		reply.Close()
	}
	go closeOnceAwaited(alice.hold("NTLM hello"))
	second := alice.hold("NTLM alice")
	alice.wantName("") // the reply may go on for ever
	for _, err := second.Next(); err == nil; _, err = second.Next() {
	}
	go closeOnceAwaited(second)
	alice.wantName("alice")
}

// A slowBody is a body that takes its time.
type slowBody struct{ *held }

func (slowBody) Ready() bool { return false }

func (b slowBody) Next() ([]byte, error) {
	time.Sleep(5 * time.Millisecond)
	return b.held.Next()
}

func TestAChallengeThatOvertakesAnUploadKeepsItsConnection(t *testing.T) {
	_, server := serveIntranet(t)
	alice := newFarm(t, of(server)).visitor()
	r := alice.request("NTLM hello")
	r.Body, r.Length = slowBody{newHeld()}, int64(len(uploaded))
	if alice.send(r, alice.call); alice.present("NTLM alice") != "alice" {
		t.Error("the sign-in was lost")
	}
}
