package rdmanet

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// overTCP returns a network that needs no device. The end-to-end tests give it one.
func overTCP(t *testing.T) *Network {
	n := New(slog.New(slog.DiscardHandler))
	n.listen = func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	t.Cleanup(func() { n.Drain(context.Background()); n.Close() })
	return n
}

func start(t *testing.T, n *Network, handle func(*Conn)) (*Listener, *net.TCPConn) {
	l := n.Listen("127.0.0.1:0")
	address := l.current.Addr().String()
	l.Start(handle)
	client := must.Get(net.Dial("tcp", address))
	t.Cleanup(func() { l.Close(); client.Close() })
	return l, client.(*net.TCPConn)
}

func TestAListenerWaitsForItsAddressAndOutlivesItsDevice(t *testing.T) {
	rival := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := rival.Addr().String()
	l := overTCP(t).Listen(address)
	defer l.Close()
	l.Start(func(c *Conn) { _, _ = io.WriteString(c, "hello") })
	if err := l.Problem(); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("the problem is %v", err)
	}
	for lost := rival; ; lost = l.open() {
		lost.Close()
		must.Eventually(t, "an answer", func() bool {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return false
			}
			defer conn.Close()
			text, _ := io.ReadAll(conn)
			return string(text) == "hello" && l.Problem() == nil
		})
		if lost != rival {
			return
		}
	}
}

func TestBytesAndConnectionsAreCounted(t *testing.T) {
	n := overTCP(t)
	_, client := start(t, n, func(c *Conn) { _, _ = c.ReadFrom(io.MultiReader(c, strings.NewReader("!"))) })
	must.Get(io.WriteString(client, "hello"))
	if err := client.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if text := must.Get(io.ReadAll(client)); string(text) != "hello!" {
		t.Errorf("got %q", text)
	}
	must.Eventually(t, "the connection to be forgotten", func() bool { return n.Stats().Open == 0 })
	if n := n.Stats(); n.Accepted != 1 || n.BytesReceived != 5 || n.BytesSent != 6 {
		t.Errorf("got %+v", n)
	}
}

func TestAPanicResetsItsConnectionAlone(t *testing.T) {
	n := overTCP(t)
	_, client := start(t, n, func(c *Conn) { _ = c.WaitReadable(); panic("broken") })
	must.Get(client.Write([]byte{0}))
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) || n.Panics() != 1 {
		t.Errorf("got %v after %d panics", err, n.Panics())
	}
}

func TestAbortEndsWhatADrainWaitsFor(t *testing.T) {
	n, begun := overTCP(t), make(chan struct{})
	l, client := start(t, n, func(c *Conn) {
		close(begun)
		_ = c.WaitReadable()
		<-c.Context().Done()
	})
	<-begun
	l.Close()
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if n.Drain(brief); brief.Err() == nil {
		t.Error("the drain did not wait for the handler")
	}
	n.Abort()
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}
