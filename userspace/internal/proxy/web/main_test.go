package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func await[T any](t *testing.T, what string, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(must.Patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// testSources trusts 198.19.0.0/16, and loopback if told to. It allows one address, and denies one.
type testSources struct{ trustLoopback atomic.Bool }

var (
	proxies       = netip.MustParsePrefix("198.19.0.0/16")
	allowedClient = netip.MustParseAddr("198.18.7.7")
	deniedClient  = netip.MustParseAddr("198.18.6.6")
)

func (s *testSources) Trusted(a netip.Addr) bool {
	return proxies.Contains(a) || a.IsLoopback() && s.trustLoopback.Load()
}
func (s *testSources) Exempt(a netip.Addr) bool  { return s.Trusted(a) || s.Allowed(a) }
func (s *testSources) Allowed(a netip.Addr) bool { return a == allowedClient }
func (s *testSources) Denied(a netip.Addr) bool  { return a == deniedClient }

// An edge is a router behind a real server on a real engine.
type edge struct {
	testSources
	t        *testing.T
	engine   *engine.Engine
	workers  int
	router   *Router
	table    atomic.Pointer[Table]
	address  net.Addr
	offences chan routing.Offence
	log      *accesslog.Log // off until a test configures it
}

// startEdge serves routes, which is a YAML list. Top-level keys may follow it.
func startEdge(t *testing.T, routes string, args ...any) *edge {
	return startEdgeOn(t, 1, routes, args...)
}

func startEdgeOn(t *testing.T, workers int, routes string, args ...any) *edge {
	e := &edge{t: t, engine: must.Get(engine.New(engine.Options{Workers: workers})), offences: make(chan routing.Offence, 100)}
	e.log = accesslog.New(slog.New(slog.DiscardHandler))
	t.Cleanup(e.log.Close)
	e.router = New(routing.New(routing.Host{
		Dial: e.engine.DialContext, Worker: engine.WorkerIndex, Logger: slog.New(slog.DiscardHandler),
		Sources: e, Log: e.log, Offend: func(offence routing.Offence) { e.offences <- offence },
		Abused: func(netip.Addr, string) {},
	}))

	t.Cleanup(func() {
		e.router.Close()
		e.router.shared.Close()
		ctx, cancel := context.WithTimeout(context.Background(), must.Patience)
		defer cancel()
		expect(t, "shutdown", e.engine.Shutdown(ctx), nil)
		expect(t, "panics", e.engine.Stats().Panics, 0)
	})
	e.load(routes, args...)
	e.listen("tcp", "127.0.0.1:0")
	return e
}

func (e *edge) load(routes string, args ...any) {
	e.t.Helper()
	text := "listeners:\n- address: 127.0.0.1:80\n  routes: " + fmt.Sprintf(routes, args...)
	cfg, err := config.Load(writeFile(e.t, "cutwater.yaml", []byte(text)), config.Options{})
	if err != nil {
		e.t.Fatal(err)
	}
	secrets := must.Get(cfg.ReadSecrets())
	upstreams := must.Get(e.router.shared.Build(cfg, secrets))
	table := must.Get(e.router.Compile(cfg, secrets, upstreams))
	if e.engine != nil { // an edge on pipes has none
		e.workers = e.engine.Stats().Workers
	}
	e.router.Measure(table, cfg, e.workers)
	e.table.Store(table)
	e.router.shared.Activate(upstreams)
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	expect(t, "writing "+name, os.WriteFile(path, content, 0o600), nil)
	return path
}

func (e *edge) Serve(w message.ResponseWriter, r *message.Request) {
	e.table.Load().Handler(0).Serve(w, r)
}

func (e *edge) listen(network, address string) { e.listenWith(network, address, e) }

func (e *edge) listenWith(network, address string, handler message.Handler) {
	listener := must.Get(e.engine.Listen(network, address))
	server := &http1.Server{Handler: handler}
	e.address = listener.Addr()
	go func() { _ = listener.Dispatch(func(c *engine.Conn) { server.Start(c, func(error) {}) }) }()
}

// A wire is either end of a connection, spoken to in raw bytes.
type wire struct {
	net.Conn
	in *bufio.Reader
}

func newWire(conn net.Conn) *wire {
	_ = conn.SetDeadline(time.Now().Add(must.Patience))
	return &wire{conn, bufio.NewReader(conn)}
}

func (e *edge) dial() *wire {
	w := newWire(must.Get(net.Dial(e.address.Network(), e.address.String())))
	e.t.Cleanup(func() { w.Close() })
	return w
}

func (w *wire) send(text string) { _, _ = io.WriteString(w, text) }

func (w *wire) head() *http.Response { return must.Get(http.ReadResponse(w.in, nil)) }

func (w *wire) rest() (string, error) {
	rest, err := io.ReadAll(w.in)
	return string(rest), err
}

// request returns the next request with its body unread, or nil at the connection's end.
func (w *wire) request() *http.Request {
	request, _ := http.ReadRequest(w.in)
	return request
}

type answer struct {
	*http.Response
	body string
}

func (w *wire) answer() answer {
	head := w.head()
	return answer{head, string(must.Get(io.ReadAll(head.Body)))}
}

// ask sends a request with no body, such as "GET /", to a host.
func (w *wire) ask(host, line string, fields ...string) answer {
	text := line + " HTTP/1.1\r\nHost: " + host + "\r\n"
	for _, field := range fields {
		text += field + "\r\n"
	}
	w.send(text + "\r\n")
	return w.answer()
}

func (w *wire) get(target string, fields ...string) answer {
	return w.ask("example.com", "GET "+target, fields...)
}

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// rawOrigin runs serve for each connection, numbered from 0, and returns its URL.
func rawOrigin(t *testing.T, serve func(w *wire, number int)) string {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	var group sync.WaitGroup
	group.Go(func() {
		for number := 0; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			group.Go(func() {
				defer conn.Close()
				serve(newWire(conn), number)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		group.Wait()
	})
	return "http://" + listener.Addr().String()
}

// mirror answers with the target, and with the request's fields under the prefix "Saw-".
func mirror(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		w.Header()["Saw-"+name] = values
	}
	w.Header().Set("Saw-Host", r.Host)
	w.Header().Set("Saw-Peer", r.RemoteAddr)
	_, _ = io.WriteString(w, r.RequestURI)
}

func origin(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func deadOrigin(t *testing.T) string { return "http+unix://" + filepath.Join(t.TempDir(), "none") }
