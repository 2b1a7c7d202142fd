package upstream

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A farm is one upstream, "app", which a test configures and reloads.
type farm struct {
	*testing.T
	pools *Pools
	group *Group
	dials atomic.Int64
	clock atomic.Int64 // a time.Duration, which only wait moves
	// beforeDial, if set, may delay, fail or redirect a dial.
	beforeDial func(ctx context.Context, address string) (string, error)

	mu  sync.Mutex
	log strings.Builder
}

func newFarm(t *testing.T, upstream config.Upstream) *farm {
	f := &farm{T: t}
	f.pools = NewPools(f.dial, slog.New(slog.NewTextHandler(f, nil)))
	f.pools.now = func() time.Duration { return time.Duration(f.clock.Load()) }
	t.Cleanup(f.pools.Close)
	f.reload(upstream)
	return f
}

func (f *farm) reload(upstream config.Upstream) {
	groups, set, err := f.pools.Build(map[string]config.Upstream{"app": upstream}, nil)
	if err != nil {
		f.Fatal(err)
	}
	f.pools.Activate(set)
	f.group = groups["app"]
}

func (f *farm) dial(ctx context.Context, network, address string) (_ net.Conn, err error) {
	f.dials.Add(1)
	if f.beforeDial != nil {
		if address, err = f.beforeDial(ctx, address); err != nil {
			return nil, err
		}
	}
	if network == config.RDMA {
		network = "tcp"
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (f *farm) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *farm) logged(text string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Count(f.log.String(), text)
}

// post is repeated only if it was not sent, so it fails if the pool hands out a dead connection.
func post(target string) *message.Request {
	return &message.Request{Method: http.MethodPost, Target: []byte(target)}
}

func (f *farm) begin(call Call) message.Reply {
	f.Helper()
	reply, err := f.group.RoundTrip(post("/"), call)
	if err != nil {
		f.Fatal(err)
	}
	return reply
}

func (f *farm) finish(reply message.Reply) string {
	f.Helper()
	defer reply.Close()
	body, err := io.ReadAll(reply)
	if err != nil {
		f.Fatal(err)
	}
	return string(body)
}

// ask returns the bodies of so many requests, one after another.
func (f *farm) ask(times int) string {
	f.Helper()
	var bodies strings.Builder
	for range times {
		bodies.WriteString(f.finish(f.begin(Call{})))
	}
	return bodies.String()
}

func (f *farm) fail(r *message.Request) error {
	f.Helper()
	reply, err := f.group.RoundTrip(r, Call{})
	if err == nil {
		f.Fatalf("the request was answered with %q", f.finish(reply))
	}
	return err
}

func (f *farm) server(index int) report.UpstreamServer {
	return f.pools.Report().Upstreams[0].Servers[index]
}

func (f *farm) wait(span time.Duration) { f.clock.Add(int64(span)) }

func (f *farm) sweep(times int64) {
	for range times {
		f.pools.sweep()
	}
}

func at(address string) config.Server {
	return config.Server{URL: "http://" + address, Weight: 1, Protocol: config.HTTP1, Address: config.Address{Network: "tcp", Address: address}}
}

func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, config.Server) {
	origin := httptest.NewServer(handler)
	t.Cleanup(origin.Close)
	return origin, at(origin.Listener.Addr().String())
}

// naming returns a server that answers with a name.
func naming(t *testing.T, name string, weight int) config.Server {
	_, server := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
	server.Weight = weight
	return server
}

func tellPeer(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) }

func of(servers ...config.Server) config.Upstream { return config.Upstream{Servers: servers} }

// A body gives its text, then its error.
type body struct {
	message.Body
	text string
	err  error
}

func (b *body) Next() (piece []byte, _ error) {
	piece, b.text = []byte(b.text), ""
	return piece, b.err
}

func (b *body) Read(p []byte) (int, error) {
	n := copy(p, b.text)
	if b.text = b.text[n:]; b.text != "" {
		return n, nil
	}
	return n, b.err
}

func (*body) Ready() bool              { return true }
func (*body) Trailer() *message.Header { return nil }
func (*body) Interrupt()               {}
