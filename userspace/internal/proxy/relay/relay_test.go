package relay

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/engine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A pair is the far ends of a running relay.
type pair struct {
	client, server *net.TCPConn
	counts         chan [2]int64
	near           stream.Conn // the relay's end of the client's connection
}

// eachPair relays between the engine's connections, which splice and park, and between package net's.
func eachPair(t *testing.T, options Options, test func(*testing.T, pair)) {
	t.Run("Run", func(t *testing.T) {
		eachKind(t, test, func(client, server stream.Conn, ended func(int64, int64)) { ended(Run(client, server, options)) })
	})
	t.Run("Start", func(t *testing.T) {
		eachKind(t, test, func(client, server stream.Conn, ended func(int64, int64)) { Start(client, server, options, ended) })
	})
}

func eachKind(t *testing.T, test func(*testing.T, pair), relay func(client, server stream.Conn, ended func(int64, int64))) {
	e := must.Get(engine.New(engine.Options{Workers: 1}))
	defer e.Shutdown(t.Context()) //nolint:errcheck // It fails only if the context ends.
	for name, l := range map[string]net.Listener{"engine": must.Get(e.Listen("tcp", "127.0.0.1:0")), "net": must.Get(net.Listen("tcp", "127.0.0.1:0"))} {
		t.Run(name, func(t *testing.T) {
			defer l.Close()
			connect := func() (*net.TCPConn, stream.Conn) {
				far := must.Get(net.Dial("tcp", l.Addr().String())).(*net.TCPConn)
				_ = far.SetDeadline(time.Now().Add(must.Patience))
				near := stream.From(must.Get(l.Accept()))
				t.Cleanup(func() { _, _ = far.Close(), near.Close() })
				return far, near
			}
			farClient, client := connect()
			farServer, server := connect()
			p := pair{farClient, farServer, make(chan [2]int64, 1), client}
			go relay(client, server, func(toClient, toServer int64) { p.counts <- [2]int64{toClient, toServer} })
			test(t, p)
		})
	}
}

func wantCarried(t *testing.T, from, to *net.TCPConn, text string) {
	t.Helper()
	go func() {
		_, _ = io.WriteString(from, text)
		_ = from.CloseWrite()
	}()
	if got, err := io.ReadAll(to); err != nil || string(got) != text {
		t.Fatalf("got %d bytes and %v, want the %d that were sent", len(got), err, len(text))
	}
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want a reset", err)
	}
}

func TestOneDirectionOutlivesTheOther(t *testing.T) {
	eachPair(t, Options{}, func(t *testing.T, p pair) {
		wantCarried(t, p.client, p.server, strings.Repeat("question", 1<<20))
		wantCarried(t, p.server, p.client, "answer")
		if counts := <-p.counts; counts != [2]int64{6, 8 << 20} {
			t.Errorf("counted %v", counts)
		}
	})
}

func TestCutIsPassedOnAsAReset(t *testing.T) {
	eachPair(t, Options{}, func(t *testing.T, p pair) {
		go p.server.Write(make([]byte, 1<<20)) //nolint:errcheck // The reader notices.
		must.Get(io.CopyN(io.Discard, p.client, 1<<20))
		_, _ = p.server.SetLinger(0), p.server.Close()
		wantReset(t, p.client)
		<-p.counts
	})
}

func TestResetAfterAHalfCloseEndsTheRelay(t *testing.T) {
	for _, side := range []string{"client", "server"} {
		t.Run(side, func(t *testing.T) {
			eachPair(t, Options{}, func(t *testing.T, p pair) {
				leaver, silent := p.client, p.server
				if side == "server" {
					leaver, silent = silent, leaver
				}
				wantCarried(t, leaver, silent, "all")
				_, _ = leaver.SetLinger(0), leaver.Close()
				select {
				case <-p.counts:
				case <-time.After(must.Patience):
					t.Error("the silent side is still open")
				}
			})
		})
	}
}

func TestAbortOfAHalfClosedClientEndsTheRelay(t *testing.T) {
	eachPair(t, Options{}, func(t *testing.T, p pair) {
		wantCarried(t, p.client, p.server, "all")
		_ = p.near.Abort()
		if _, tells := p.near.(*engine.Conn); !tells {
			p.server.Close() // package net's connections do not report their own Abort
		}
		select {
		case <-p.counts:
		case <-time.After(must.Patience):
			t.Error("the silent server is still open")
		}
	})
}

func TestStallResetsBothSides(t *testing.T) {
	eachPair(t, Options{Stall: 20 * time.Millisecond}, func(t *testing.T, p pair) {
		wantReset(t, p.client)
		wantReset(t, p.server)
		<-p.counts
	})
}

func TestBytesInOneDirectionPutOffAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		farClient, client := net.Pipe()
		farServer, server := net.Pipe()
		go io.Copy(io.Discard, farServer) //nolint:errcheck // It ends with the relay.
		go func() {
			for range 5 {
				time.Sleep(50 * time.Second)
				_, _ = farClient.Write([]byte("x"))
			}
		}()
		start := time.Now()
		_, toServer := Run(stream.From(client), stream.From(server), Options{Stall: time.Minute})
		if lasted := time.Since(start); toServer != 5 || lasted != 310*time.Second {
			t.Errorf("carried %d bytes for %v, want 5 for 5m10s", toServer, lasted)
		}
	})
}

func TestStoppedWatchdogNeverActs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w watchdog
		var acted atomic.Bool
		w.start(time.Minute, func() { acted.Store(true) })
		w.stop()
		time.Sleep(time.Hour)
		if acted.Load() {
			t.Error("it acted")
		}
	})
}
