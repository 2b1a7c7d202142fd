package engine

import (
	"context"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func TestBadOptionsAreRefused(t *testing.T) {
	for _, options := range []Options{{Driver: "kqueue"}, {Workers: -1}, {Workers: maxWorkers + 1}} {
		if _, err := New(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestResizeLosesNoConnection(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		e := start(t, Options{Driver: driver, Workers: 3})
		l := listen(t, e, "tcp")
		indexes := make(chan int, 1)
		serve(l, func(c *Conn) { indexes <- WorkerIndex(c.Context()); _, _ = c.ReadFrom(c) })
		var clients []net.Conn
		for _, workers := range []int{3, 1, 4, 2} {
			check(e.Resize(workers))
			seen := map[int]bool{}
			for count := 0; len(seen) < workers || count < 10; count++ {
				clients = append(clients, dialPlain(t, l))
				index := receive(t, indexes)
				if seen[index] = true; index >= workers || count > 200 {
					t.Fatalf("with %d workers, connections went to %v", workers, seen)
				}
			}
			for _, client := range clients {
				wantEcho(t, client)
			}
		}
		for _, client := range clients {
			check(client.Close())
		}
		must.Eventually(t, "the retiring workers have stopped", func() bool {
			stats := e.Stats()
			e.mutex.Lock()
			defer e.mutex.Unlock()
			return len(e.workers) == 2 && stats.Workers == 2
		})
	})
}

func TestResizeUnderLoad(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "abstract")
		serveEcho(l)
		resized := background(func() error {
			for i := range 60 {
				check(e.Resize(1 + i%4))
			}
			return nil
		})
		for len(resized) == 0 {
			c := dial(e, l)
			wantEcho(t, c)
			check(c.Close())
		}
	})
}

func TestShutdownDrainsAndLeavesNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		descriptors, goroutines := len(must.Get(os.ReadDir("/proc/self/fd"))), goleak.IgnoreCurrent()
		e := start(t, Options{Driver: driver, Workers: 2})
		origin := must.Get(net.Listen("tcp", "127.0.0.1:0"))
		l := listen(t, e, "tcp")
		serveEcho(l)
		client := dialPlain(t, l)
		wantEcho(t, client)

		stopped := background(func() error { return e.Shutdown(context.Background()) })
		<-l.done
		wantEcho(t, client)
		must.Get(dial(e, origin).Write([]byte("last words")))
		if len(stopped) > 0 {
			t.Fatal("Shutdown did not wait for a handler")
		}
		check(client.Close())
		check(receive(t, stopped))

		upstream := must.Get(origin.Accept())
		if got := must.Get(io.ReadAll(upstream)); string(got) != "last words" {
			t.Errorf("a dialed connection delivered %q", got)
		}
		_, err := e.DialContext(t.Context(), "tcp", origin.Addr().String())
		wantError(t, "DialContext", err, net.ErrClosed)
		_, err = e.Listen("tcp", "127.0.0.1:0")
		wantError(t, "Listen", err, net.ErrClosed)
		check(upstream.Close())
		check(origin.Close())
		if left := len(must.Get(os.ReadDir("/proc/self/fd"))) - descriptors; left > 0 {
			t.Errorf("%d descriptors are left", left)
		}
		goleak.VerifyNone(t, goroutines)
	})
}

func TestShutdownCancelsAtItsDeadlineThenJoins(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		conns := make(chan *Conn, 1)
		var returned atomic.Bool
		serve(l, func(c *Conn) {
			conns <- c
			<-c.Context().Done()
			returned.Store(true)
		})
		client := dialPlain(t, l)
		c := receive(t, conns)
		must.Get(client.Write([]byte("unread")))
		check(c.WaitReadable())
		fill(t, c)
		wantError(t, "Shutdown", e.Shutdown(cancelled()), context.Canceled)
		if !returned.Load() || e.Stats().Connections != 0 || c.received != nil || c.hasOutput() {
			t.Error("Shutdown left a handler, a socket or a buffer")
		}
		_, err := io.Copy(io.Discard, client)
		wantError(t, "the client's Read", err, unix.ECONNRESET)
	})
}
