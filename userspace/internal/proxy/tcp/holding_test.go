package tcp

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

// A fullConn says that it holds a mebibyte.
type fullConn struct{ stream.Conn }

func (fullConn) Held() int { return 1 << 20 }

func loadOneRoute(t *testing.T) *config.Config {
	path := filepath.Join(t.TempDir(), "cutwater.yaml")
	if err := os.WriteFile(path, []byte(`
listeners: [{address: "127.0.0.1:9000", protocol: tcp, routes: [{proxy: cold}]}]
upstreams: {cold: {servers: ["tcp://198.18.0.1:1"]}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return must.Get(config.Load(path, config.Options{}))
}

func TestASessionIsListedAndSheddingEndsItAtOnce(t *testing.T) {
	settings := loadOneRoute(t)
	for connects, want := range map[bool]budget.Holding{
		false: {Memory: sessionMemory, Descriptors: 1, Awaits: "cold"},
		true:  {Memory: sessionMemory + 1<<20, Descriptors: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := routing.New(routing.Host{
				Worker: func(context.Context) int { return 0 }, Logger: slog.New(slog.DiscardHandler),
				Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
					if !connects {
						<-ctx.Done()
						return nil, ctx.Err()
					}
					frozen, _ := net.Pipe()
					return fullConn{stream.From(frozen)}, nil
				},
			})
			defer r.Close()
			upstreams := must.Get(r.Build(settings, must.Get(settings.ReadSecrets())))
			r.Activate(upstreams)
			proxy := New(r)
			near, client := net.Pipe()
			go proxy.Compile(&settings.Listeners[0], upstreams).Serve(near)
			go func() { _, _ = client.Write([]byte("for a server that never reads")) }()
			synctest.Wait()

			entry := r.Budget.AppendHolders(nil)[0]
			if entry.Holding != want {
				t.Errorf("the session holds %+v, want %+v", entry.Holding, want)
			}
			entry.Shed()
			if synctest.Wait(); proxy.Stats().Open > 0 || len(r.Budget.AppendHolders(nil)) > 0 {
				t.Errorf("the session outlasts its shedding; connected: %t", connects)
			}
		})
	}
}

// A visit is a connection from a client, of whom none is trusted or denied.
type visit struct {
	stream.Conn
	from netip.Addr
}

func (v visit) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(v.from, 1)) }

type strangers struct{ routing.Sources }

func (strangers) Trusted(netip.Addr) bool { return false }
func (strangers) Exempt(netip.Addr) bool  { return true }

func TestAClientThatGaveWayIsHeldToItsShareOfSessions(t *testing.T) {
	settings, heavy := loadOneRoute(t), netip.MustParseAddr("198.18.1.1")
	synctest.Test(t, func(t *testing.T) {
		r := routing.New(routing.Host{
			Worker: func(context.Context) int { return 0 }, Logger: slog.New(slog.DiscardHandler), Sources: strangers{},
			Dial: func(context.Context, string, string) (net.Conn, error) {
				near, far := net.Pipe()
				t.Cleanup(func() { far.Close() })
				return near, nil
			},
		})
		defer r.Close()
		upstreams := must.Get(r.Build(settings, must.Get(settings.ReadSecrets())))
		r.Activate(upstreams)
		proxy := New(r)
		listener := proxy.Compile(&settings.Listeners[0], upstreams)
		connect := func(from netip.Addr, open, refused uint64) {
			t.Helper()
			near, client := net.Pipe()
			t.Cleanup(func() { client.Close() })
			go listener.Serve(visit{stream.From(near), from})
			if synctest.Wait(); uint64(len(r.Budget.AppendHolders(nil))) != open || proxy.Stats().Refused != refused {
				t.Errorf("want %d sessions and %d refused: %+v", open, refused, proxy.Stats())
			}
		}

		connect(heavy, 1, 0)
		census := r.Budget.AppendHolders(nil)
		census[0].Leaving = true
		r.Budget.GiveWay(census, []*budget.Entry{&census[0]})
		synctest.Wait()
		connect(heavy, 1, 0)
		connect(heavy, 1, 1)
		connect(heavy.Next(), 2, 1)
	})
}
