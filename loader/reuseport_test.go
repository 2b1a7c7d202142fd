package loader

import (
	"context"
	"net"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/loads"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// A workerGroup is one address's sockets in a private host, with the test as their engine.
type workerGroup struct {
	t       *testing.T
	host    *netlab.Host
	sockets []*os.File
	loads   *WorkerLoads
	table   *loads.Table
	address string
}

func newWorkerGroup(t *testing.T, address string, sockets int) *workerGroup {
	g := &workerGroup{t: t, host: testhost.NewHost(t), address: address}
	sharing := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	sharing.SetMultipathTCP(false)
	for range sockets {
		must.Succeed(t, g.host.Do(func() error {
			listener, err := sharing.Listen(context.Background(), "tcp", address)
			if err != nil {
				return err
			}
			defer listener.Close()
			socket, err := listener.(*net.TCPListener).File()
			g.sockets = append(g.sockets, socket)
			t.Cleanup(func() { socket.Close() })
			return err
		}))
	}
	var err error
	g.loads, err = NewWorkerLoads()
	must.Succeed(t, err)
	t.Cleanup(func() { g.loads.Close() })
	g.table, err = loads.Map(g.loads.File())
	must.Succeed(t, err)
	t.Cleanup(g.table.Close)
	return g
}

// connect makes connections, and returns how many each socket got. It publishes nothing.
func (g *workerGroup) connect(count int) []int {
	g.t.Helper()
	for range count {
		must.Succeed(g.t, g.host.Do(func() error {
			conn, err := net.DialTimeout("tcp", g.address, 30*time.Second)
			if err == nil {
				g.t.Cleanup(func() { conn.Close() })
			}
			return err
		}))
	}
	got := make([]int, len(g.sockets))
	must.Eventually(g.t, "every connection is accepted", func() bool {
		for i, socket := range g.sockets {
			for useSocket(socket, acceptAndClose) == nil {
				got[i]++
				count--
			}
		}
		return count == 0
	})
	return got
}

func acceptAndClose(listener int) error {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func (g *workerGroup) expect(want ...int) {
	g.t.Helper()
	total := 0
	for _, n := range want {
		total += n
	}
	if got := g.connect(total); !slices.Equal(got, want) {
		g.t.Fatalf("the sockets got %v connections, want %v", got, want)
	}
}

func TestWorkerWithLessLoadGetsTheConnection(t *testing.T) {
	for _, address := range []string{"127.0.0.1:80", "[::1]:80"} {
		for busy, want := range [][]int{{0, 30}, {30, 0}} {
			g := newWorkerGroup(t, address, 2)
			must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
			g.table.Publish(busy, 1000)
			g.expect(want...)
		}
	}
}

func TestWorkerWithTheMostLoadGetsNothingAndAllOthersSome(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 4)
	g.table.Publish(2, 1000)
	must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
	if got := g.connect(100); got[2] != 0 || min(got[0], got[1], got[3]) == 0 {
		t.Errorf("the sockets got %v connections", got)
	}
}

func TestWorkerLoadsSteerEveryAddress(t *testing.T) {
	first, second := newWorkerGroup(t, "127.0.0.1:80", 3), newWorkerGroup(t, "[::1]:81", 2)
	first.table.Publish(0, 1000)
	must.Succeed(t, first.loads.Steer(2, first.sockets, second.sockets))
	first.expect(0, 20, 0)
	second.expect(0, 20)
}

func TestWorkersShareABurstThatNoneHasAccepted(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 2)
	g.table.Publish(0, 1)
	must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
	// By the published loads alone, the second would get all. Each period may add one to its lead.
	start := time.Now()
	got := g.connect(100)
	if lead, periods := got[1]-got[0], int(time.Since(start).Seconds())+2; lead < 0 || lead > 2*periods {
		t.Errorf("the sockets got %v connections", got)
	}
}

func TestWorkerHandshakesThatNeverArriveAreForgotten(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 2)
	g.table.Publish(0, 20)
	must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
	g.connect(40)
	// While those count, the workers seem equal and take turns.
	must.Eventually(t, "the idle worker is preferred again", func() bool { return g.connect(6)[1] == 6 })
}

func TestWorkerSteeringIsReplacedAndRemoved(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 3)
	g.table.Publish(0, 1000)
	g.table.Publish(1, 2000)
	must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
	must.Succeed(t, g.loads.Steer(2, g.sockets))
	must.Succeed(t, g.loads.Close())
	runtime.GC()
	g.expect(30, 0, 0)

	for range 2 {
		must.Succeed(t, SteerByHash(g.sockets[0]))
	}
	if got := g.connect(100); slices.Min(got) == 0 {
		t.Errorf("by hash the sockets got %v connections", got)
	}
}

func TestWorkerSteeringNeverLosesAConnection(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 3)
	g.table.Publish(0, 1000)
	must.Succeed(t, g.loads.Steer(2, g.sockets))
	must.Succeed(t, g.sockets[1].Close())
	g.connect(20) // The chosen socket is gone.

	for _, nonsense := range []int{-1, 1 << 31, 0} {
		g.table.Publish(0, nonsense)
		g.connect(5)
	}
}

func TestWorkerSocketsCanBeInAnotherSockmap(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 2)
	other, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: 2})
	must.Succeed(t, err)
	defer other.Close()
	add := func(i int) {
		must.Succeed(t, useSocket(g.sockets[i], func(fd int) error { return other.Put(uint32(i), uint64(fd)) }))
	}
	g.table.Publish(1, 1000)
	add(0)
	must.Succeed(t, g.loads.Steer(len(g.sockets), g.sockets))
	add(1)
	g.expect(20, 0)
}

func TestWorkerSteeringRefusesWhatItCannotSteer(t *testing.T) {
	g := newWorkerGroup(t, "127.0.0.1:80", 1)
	for name, sockets := range map[string][]*os.File{
		"one": g.sockets, "too many": slices.Repeat(g.sockets, 1025), "no socket": {g.sockets[0], g.loads.File()},
	} {
		if g.loads.Steer(len(sockets), sockets) == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if g.loads.Steer(2, g.sockets) == nil {
		t.Error("too few sockets: no error")
	}
	must.Succeed(t, g.loads.Steer(1024, slices.Repeat(g.sockets, 1024)))
	g.table.Publish(1023, 1)
	g.expect(5)
}
