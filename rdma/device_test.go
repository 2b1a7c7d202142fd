//go:build vm && !nordma

package rdma

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/rdma/verbs"
)

// deviceHost is the guest's own address on Soft-RoCE.
const deviceHost = "192.0.2.1"

func listening(t testing.TB) net.Listener { return listeningOn(t, deviceHost) }

// listeningOn's listener closes in the end, so that no Accept waits for ever.
func listeningOn(t testing.TB, host string) net.Listener {
	listener, err := Listen(net.JoinHostPort(host, "0"))
	check(t, err)
	timer := time.AfterFunc(2*patience, func() { _ = listener.Close() })
	t.Cleanup(func() {
		timer.Stop()
		_ = listener.Close()
	})
	return listener
}

func connect(t testing.TB, listener net.Listener) (dialed, accepted *Conn) {
	conn, err := Dial(t.Context(), listener.Addr().String())
	check(t, err)
	return owned(t, conn), owned(t, must.Get(listener.Accept()))
}

func pair(t testing.TB) (a, b *Conn) {
	listener := listening(t)
	defer listener.Close()
	return connect(t, listener)
}

func TestListenerOnEveryDeviceNamesBothEnds(t *testing.T) {
	listener := listeningOn(t, "")
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	conn, err := Dial(t.Context(), deviceHost+":"+port)
	check(t, err)
	a, b := owned(t, conn), owned(t, must.Get(listener.Accept()))
	if a.local != b.remote || a.remote != b.local || b.LocalAddr().String() != deviceHost+":"+port {
		t.Errorf("%v to %v was accepted as %v to %v", a.local, a.remote, b.remote, b.local)
	}
}

func TestClosedListenerFreesItsPortAndResetsWhatWaited(t *testing.T) {
	listener := listening(t)
	address := listener.Addr().String()
	_, err := Listen(address)
	wantError(t, err, syscall.EADDRINUSE)
	waiting := owned(t, must.Get(Dial(t.Context(), address)))
	check(t, listener.Close())
	_, err = listener.Accept()
	wantError(t, err, net.ErrClosed)
	wantError(t, waiting.WaitReadable(), syscall.ECONNRESET)
	_, err = Dial(t.Context(), address)
	wantError(t, err, syscall.ECONNREFUSED)
}

func TestBurstBeyondThePendingLimitIsServed(t *testing.T) {
	listener := listening(t)
	var dialers sync.WaitGroup
	defer dialers.Wait()
	for range 2 * maxPending {
		dialers.Go(func() {
			conn, err := Dial(t.Context(), listener.Addr().String())
			if err != nil {
				t.Error(err)
				return
			}
			_, _ = conn.Write([]byte("hello"))
			_ = conn.Close()
			<-conn.(*Conn).released
		})
	}
	for range 2 * maxPending {
		if got, err := io.ReadAll(owned(t, must.Get(listener.Accept()))); string(got) != "hello" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	silent := must.Get(verbs.Listen(anyPort, 1))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := Dial(ctx, silent.Addr().String())
	if wantError(t, err, context.DeadlineExceeded); !os.IsTimeout(err) {
		t.Errorf("%v is no timeout", err)
	}
}

func TestConnectionsLeaveNoDescriptors(t *testing.T) {
	cycle := func() int {
		a, b := pair(t)
		check(t, a.Close())
		await(t, a.released)
		await(t, b.released)
		return len(must.Get(os.ReadDir("/proc/self/fd")))
	}
	if before, after := cycle(), cycle(); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestIdleConnectionsUseNoProcessor(t *testing.T) {
	for range 4 {
		a, b := pair(t)
		settle(t, a, b)
		go func() { _ = a.WaitReadable() }()
	}
	used := func() time.Duration {
		var now unix.Timespec
		check(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
		return time.Duration(now.Nano())
	}
	// Polling would show in every interval; the collector and the emulator show in some.
	var spent time.Duration
	for range 10 {
		before := used()
		time.Sleep(time.Second)
		if spent = used() - before; spent < 5*time.Millisecond {
			return
		}
	}
	t.Errorf("an idle second took %v", spent)
}

const childVariable = "RDMA_TEST_CHILD"

// inChild runs the calling test again in a process of its own, and reports whether this is it.
func inChild(t *testing.T, attributes *syscall.SysProcAttr) bool {
	if os.Getenv(childVariable) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	child.Env, child.SysProcAttr, child.Dir = append(os.Environ(), childVariable+"=1"), attributes, "/"
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func TestTooLittleLockableMemoryIsNamedAndPasses(t *testing.T) {
	// The limit does not bind root.
	if !inChild(t, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}) {
		return
	}
	limitTo := func(bytes uint64) {
		check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: 1 << 20}))
	}
	listener := listening(t)
	limitTo(64 << 10)
	_, err := Dial(t.Context(), listener.Addr().String())
	wantError(t, err, verbs.ErrLockedMemory)

	limitTo(300 << 10) // one end's worth
	_, err = Dial(t.Context(), listener.Addr().String())
	wantError(t, err, syscall.ECONNREFUSED)
	_, err = listener.Accept()
	if wantError(t, err, verbs.ErrLockedMemory); !err.(*net.OpError).Temporary() { //nolint:errorlint // As net/http does.
		t.Errorf("%v is final", err)
	}

	limitTo(1 << 20)
	a, b := connect(t, listener)
	settle(t, a, b)
}

func run(t *testing.T, script string) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// onSpareDevice adds Soft-RoCE device rxeN on spareN, at 198.18.N.1, for the test to break. It goes on
// in a child, since removing a device ends only when every process has let go of it.
func onSpareDevice(t *testing.T, n string) bool {
	if os.Getenv(childVariable) == "" {
		run(t, strings.ReplaceAll("ip link add spareN type veth peer name farN; ip address add 198.18.N.1/24 dev spareN;"+
			"ip link set spareN up; ip link set farN up; rdma link add rxeN type rxe netdev spareN", "N", n))
		defer run(t, "ip link delete spare"+n)
	}
	return inChild(t, nil)
}

func TestKeepAliveFindsAPathThatDiedInSilence(t *testing.T) {
	if !onSpareDevice(t, "2") {
		return
	}
	a, b := connect(t, listeningOn(t, "198.18.2.1"))
	settle(t, a, b)
	run(t, "ip address flush dev spare2")
	if a.Readable() {
		t.Fatal("the failure was known without a probe")
	}
	hurryWatchdog(a)
	wantError(t, a.WaitReadable(), syscall.ECONNRESET)
}

func TestRemovedDeviceFailsItsConnectionsAndListeners(t *testing.T) {
	if !onSpareDevice(t, "1") {
		return
	}
	listener := listeningOn(t, "198.18.1.1")
	a, b := connect(t, listener)
	settle(t, a, b)
	other, otherPeer := pair(t)
	check(t, exec.Command("rdma", "link", "delete", "rxe1").Start())
	for _, c := range []*Conn{a, b} {
		wantError(t, c.WaitReadable(), syscall.ECONNRESET)
		await(t, c.released)
	}
	_, err := listener.Accept()
	wantError(t, err, verbs.ErrDeviceRemoved)
	settle(t, other, otherPeer)
}
