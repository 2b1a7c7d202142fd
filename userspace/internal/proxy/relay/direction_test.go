package relay

import (
	"context"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/userspace/engine"
)

// startParked relays between two engine connections, and returns their far ends and the count of
// bytes to the client. The server's side starts with "early".
func startParked(t *testing.T, stall time.Duration) (client, server net.Conn, total <-chan int64) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	workers, err := engine.New(engine.Options{Workers: 1})
	check(err)
	t.Cleanup(func() { _ = workers.Shutdown(context.Background()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	var near, far [2]net.Conn
	for i := range near {
		near[i], err = workers.DialContext(t.Context(), "tcp", listener.Addr().String())
		check(err)
		far[i], err = listener.Accept()
		check(err)
		check(far[i].SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { near[i].Close(); far[i].Close() })
	}
	done := make(chan int64, 1)
	Start(stream.From(near[0]), stream.Prepend(stream.From(near[1]), []byte("early")), Options{Stall: stall}, func(n, _ int64) { done <- n })
	return far[0], far[1], done
}

func TestASilentRelayKeepsNoGoroutineAndLosesNothing(t *testing.T) {
	client, server, total := startParked(t, 0)
	stacks, word := make([]byte, 1<<20), make([]byte, 5)
	for _, want := range []string{"early", "later", "later"} {
		if _, err := io.ReadFull(client, word); string(word) != want || err != nil {
			t.Fatalf("got %q, %v", word, err)
		}
		for start := time.Now(); strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "(*direction)"); time.Sleep(time.Millisecond) {
			if time.Since(start) > 10*time.Second {
				t.Fatal("a goroutine waits for input")
			}
		}
		_, _ = io.WriteString(server, "later")
	}
	server.Close()
	rest, err := io.ReadAll(client)
	client.Close()
	if n := <-total; string(rest) != "later" || err != nil || n != 20 {
		t.Errorf("the end was %q, %v, after %d bytes", rest, err, n)
	}
}

func TestAParkedRelayEndsWhenItStalls(t *testing.T) {
	_, _, total := startParked(t, 10*time.Millisecond)
	select {
	case <-total:
	case <-time.After(time.Minute):
		t.Fatal("it still runs")
	}
}

// A faulty connection panics when it is written to.
type faulty struct{ stream.Conn }

func (faulty) ReadFrom(io.Reader) (int64, error) { panic("a fault") }

func TestAPanicEndsTheRelay(t *testing.T) {
	_, client := net.Pipe()
	_, server := net.Pipe()
	ended := false
	defer func() {
		if recover() == nil || !ended {
			t.Errorf("the panic was lost, or ended is %t", ended)
		}
	}()
	Start(stream.From(client), faulty{stream.From(server)}, Options{}, func(int64, int64) { ended = true })
}
