package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/engine/internal/dnstest"
)

// occupy binds a port on 127.0.0.last and does not listen, so that connections are refused.
func occupy(t *testing.T, last byte, port int) (socket int, address string) {
	socket = must.Get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { _ = unix.Close(socket) })
	check(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, last}, Port: port}))
	return socket, localAddrPort(int32(socket)).String()
}

// silence fills the socket's accept queue, so that the kernel ignores further attempts.
func silence(t *testing.T, socket int, address string) {
	check(unix.Listen(socket, 0))
	filler := must.Get(net.Dial("tcp", address))
	t.Cleanup(func() { _ = filler.Close() })
	must.Eventually(t, "the queue is full", func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}, 0)
		return n == 1
	})
}

func TestFailedDialsSayWhyAndLeaveNothing(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		socket, address := occupy(t, 1, 0)
		_, err := e.DialContext(t.Context(), "tcp", address)
		wantError(t, "a closed port", err, unix.ECONNREFUSED)
		_, err = e.DialContext(t.Context(), "unix", t.TempDir()+"/none")
		wantError(t, "a missing socket", err, unix.ENOENT)
		for _, bad := range [][2]string{{"udp", address}, {"tcp6", address}, {"tcp", "127.0.0.1"}, {"tcp", "127.0.0.1:65536"}} {
			if _, err := e.DialContext(t.Context(), bad[0], bad[1]); err == nil || errors.Is(err, unix.ECONNREFUSED) {
				t.Errorf("dialing %v: %v", bad, err)
			}
		}

		silence(t, socket, address)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err = e.DialContext(ctx, "tcp", address)
		wantError(t, "a silent port", err, context.DeadlineExceeded)
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
			t.Errorf("%v is no timeout", err)
		}
		must.Eventually(t, "the sockets are closed", func() bool { return e.Stats().Connections == 0 })
	})
}

func TestDialStaysOnItsWorkerAndOutlivesItsContext(t *testing.T) {
	e := start(t, Options{Workers: 3})
	l := listen(t, e, "tcp")
	serveEcho(l)
	for range 6 {
		parent := dial(e, l)
		ctx, cancel := context.WithCancel(parent.Context())
		c := must.Get(e.DialContext(ctx, "tcp", l.Addr().String())).(*Conn)
		cancel()
		wantEcho(t, c)
		if c.worker != parent.worker {
			t.Errorf("went from worker %d to %d", WorkerIndex(ctx), WorkerIndex(c.Context()))
		}
	}
}

func TestDialTriesEveryAddressOfAName(t *testing.T) {
	t.Parallel()
	server := dnstest.Start(t)
	e := start(t, Options{Workers: 1, resolver: server.Resolver})
	l := must.Get(e.Listen("tcp", "127.0.0.6:0"))
	serveEcho(l)
	port := l.Addr().(*net.TCPAddr).Port
	occupy(t, 4, port)
	socket, address := occupy(t, 5, port)
	silence(t, socket, address)

	server.Answer(dnsmessage.RCodeNameError)
	_, err := e.DialContext(t.Context(), "tcp", "missing.test.:80")
	if failure, ok := errors.AsType[*net.DNSError](err); !ok || !failure.IsNotFound {
		t.Errorf("a missing name gave %v", err)
	}
	server.Answer(dnsmessage.RCodeSuccess, "127.0.0.4", "127.0.0.5", "127.0.0.6")
	wantEcho(t, must.Get(e.DialContext(t.Context(), "tcp", fmt.Sprint("origin.test.:", port))))
}

func TestOnlyAnOpenUnixSocketKnowsItsPeersProcess(t *testing.T) {
	e := start(t, Options{})
	for kind, want := range map[string]int{"unix": os.Getpid(), "tcp": 0} {
		c := dial(e, listen(t, e, kind))
		got := c.PeerPID()
		if c.Close(); got != want || c.PeerPID() != 0 {
			t.Errorf("%s: got %d, and %d after Close; want %d", kind, got, c.PeerPID(), want)
		}
	}
}

func TestExpectedInputComesInOneReceive(t *testing.T) {
	const size = 8 * minReceive
	e := start(t, Options{})
	l := listen(t, e, "unix")
	client, server := dial(e, l), must.Get(l.Accept())
	defer client.Close()
	defer server.Close()
	client.ExpectInput(size)
	must.Get(server.Write(make([]byte, size)))
	if n, err := client.Read(make([]byte, size)); n != size {
		t.Errorf("got %d bytes, %v", n, err)
	}
}
