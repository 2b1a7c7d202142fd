package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/engine/internal/uring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(must.Patience):
		t.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}

func background(work func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- work() }()
	return outcome
}

func requireRing(t testing.TB) {
	ring, err := uring.New(1)
	if err != nil {
		testhost.Skip(t, "io_uring is not available: "+err.Error())
	}
	ring.Close()
}

// start runs an engine until the test ends.
func start(t testing.TB, options Options) *Engine {
	if options.Driver == IOUring {
		requireRing(t)
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	e := must.Get(New(options))
	t.Cleanup(func() { _ = e.Shutdown(cancelled()) })
	return e
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func eachDriver(t *testing.T, test func(*testing.T, Driver)) {
	for _, driver := range []Driver{IOUring, Epoll} {
		t.Run(string(driver), func(t *testing.T) { test(t, driver) })
	}
}

// eachEngine runs the test on a single worker with each driver.
func eachEngine(t *testing.T, test func(*testing.T, *Engine)) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		e := start(t, Options{Driver: driver, Workers: 1})
		test(t, e)
		if stats := e.Stats(); stats.Driver != driver {
			t.Errorf("the engine left its driver: %+v", stats)
		}
	})
}

var socketCount atomic.Int32

// listen opens a listener of the kind tcp, unix or abstract.
func listen(t testing.TB, e *Engine, kind string) *Listener {
	name := fmt.Sprintf("cutwater-test-%d-%d", os.Getpid(), socketCount.Add(1))
	switch kind {
	case "unix":
		directory := must.Get(os.MkdirTemp("", "")) // t.TempDir can be too long for a socket's name.
		t.Cleanup(func() { _ = os.RemoveAll(directory) })
		return must.Get(e.Listen("unix", filepath.Join(directory, name)))
	case "abstract":
		return must.Get(e.Listen("unix", "@"+name))
	}
	return must.Get(e.Listen("tcp", "127.0.0.1:0"))
}

func dial(e *Engine, l net.Listener) *Conn {
	return must.Get(e.DialContext(context.Background(), l.Addr().Network(), l.Addr().String())).(*Conn)
}

// dialPlain connects with package net.
func dialPlain(t testing.TB, l net.Listener) net.Conn {
	c := must.Get(net.Dial(l.Addr().Network(), l.Addr().String()))
	check(c.SetDeadline(time.Now().Add(must.Patience)))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// connect returns a connection of the engine, and its peer from package net.
func connect(t testing.TB, e *Engine) (*Conn, *net.TCPConn) {
	l := listen(t, e, "tcp")
	defer l.Close()
	peer := dialPlain(t, l)
	c := must.Get(l.Accept()).(*Conn)
	check(c.SetDeadline(time.Now().Add(must.Patience)))
	return c, peer.(*net.TCPConn)
}

func reset(peer *net.TCPConn) {
	check(peer.SetLinger(0))
	check(peer.Close())
}

func serve(l *Listener, handle func(*Conn)) { go func() { _ = l.Serve(handle) }() }

func serveEcho(l *Listener) { serve(l, func(c *Conn) { _, _ = c.ReadFrom(c) }) }

func wantEcho(t *testing.T, c net.Conn) {
	t.Helper()
	must.Get(c.Write([]byte("ping")))
	reply := make([]byte, 4)
	if _, err := io.ReadFull(c, reply); err != nil || string(reply) != "ping" {
		t.Fatalf("echo gave %q, %v", reply, err)
	}
}

// fill writes zeros until c stops taking them, and returns how many it took.
func fill(t *testing.T, c net.Conn) (total int) {
	t.Helper()
	for chunk := make([]byte, 256<<10); total < 256<<20; {
		check(c.SetWriteDeadline(time.Now().Add(100 * time.Millisecond)))
		n, err := c.Write(chunk)
		if total += n; n == 0 && total > 0 {
			wantError(t, "Write without room", err, os.ErrDeadlineExceeded)
			check(c.SetWriteDeadline(time.Now().Add(must.Patience)))
			return total
		}
	}
	t.Fatal("the writer was never slowed")
	return 0
}

// holds evaluates a condition on c's private state.
func holds(c *Conn, condition func() bool) func() bool {
	return func() bool {
		c.lock()
		defer c.unlock()
		return condition()
	}
}
