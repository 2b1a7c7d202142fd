package tcpproxy

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/internal/budget"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/router"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fullConn says that it holds a mebibyte.
type fullConn struct{ stream.Conn }

func (fullConn) Held() int { return 1 << 20 }

func TestASessionIsListedAndSheddingEndsItAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cutwater.yaml")
	if err := os.WriteFile(path, []byte(`
listeners: [{address: "127.0.0.1:9000", protocol: tcp, routes: [{proxy: cold}]}]
upstreams: {cold: {servers: ["tcp://198.18.0.1:1"]}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	settings := must(config.Load(path, config.Options{}))
	for connects, want := range map[bool]budget.Holding{
		false: {Memory: sessionMemory, Descriptors: 1, Awaits: "cold"},
		true:  {Memory: sessionMemory + 1<<20, Descriptors: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := router.New(router.Host{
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
			table := must(r.Compile(settings, must(settings.ReadSecrets())))
			r.Activate(table)
			proxy := New(r)
			near, client := net.Pipe()
			go proxy.Compile(&settings.Listeners[0], table).Serve(near)
			go func() { _, _ = client.Write([]byte("for a server that never reads")) }()
			synctest.Wait()

			entry := r.Budget().AppendHolders(nil)[0]
			if entry.Holding != want {
				t.Errorf("the session holds %+v, want %+v", entry.Holding, want)
			}
			entry.Shed()
			if synctest.Wait(); proxy.Stats().Open > 0 || len(r.Budget().AppendHolders(nil)) > 0 {
				t.Errorf("the session outlasts its shedding; connected: %t", connects)
			}
		})
	}
}
