package engine

// These tests change or measure the whole process, so each runs in one of its own.

import (
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

// isolated reports whether this is the test's own process. If not, it runs that process.
func isolated(t *testing.T) bool {
	const variable = "CUTWATER_TEST_ISOLATED"
	if os.Getenv(variable) != "" {
		return true
	}
	requireRing(t)
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=2m")
	child.Env = append(os.Environ(), variable+"=1", "GOMAXPROCS=1")
	output, err := child.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Error(err)
	}
	return false
}

// forbid makes a system call fail in every thread, as container runtimes do.
func forbid(call uint32, errno unix.Errno) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	_, _, errno = unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		panic(errno)
	}
}

func echoClient(t *testing.T, e *Engine) net.Conn {
	l := listen(t, e, "tcp")
	serveEcho(l)
	client := dialPlain(t, l)
	wantEcho(t, client)
	return client
}

func wantFallback(t *testing.T, e *Engine, reason string) {
	t.Helper()
	if stats := e.Stats(); stats.Driver != Epoll || stats.Fallback != reason {
		t.Errorf("got %+v, want epoll because of %q", stats, reason)
	}
}

func TestEpollTakesOverAndSaysWhy(t *testing.T) {
	if !isolated(t) {
		return
	}
	running := start(t, Options{})
	client := echoClient(t, running)
	if stats := running.Stats(); stats.Driver != IOUring || stats.Fallback != "" {
		t.Fatalf("with io_uring allowed: %+v", stats)
	}
	forbid(unix.SYS_IO_URING_ENTER, unix.ENOMEM)
	must.Eventually(t, "a batch meets the failure", func() bool { // A lone operation does not use the ring.
		echoed := background(func() error { _, err := io.CopyN(io.Discard, client, 1<<20); return err })
		must.Get(client.Write(make([]byte, 1<<20)))
		check(receive(t, echoed))
		return running.Stats().Driver == Epoll
	})
	wantEcho(t, client)
	wantFallback(t, running, "io_uring_enter: cannot allocate memory")

	forbid(unix.SYS_IO_URING_SETUP, unix.EPERM)
	fresh := start(t, Options{})
	echoClient(t, fresh)
	wantFallback(t, fresh, "io_uring_setup: operation not permitted")
	_, err := New(Options{Driver: IOUring})
	wantError(t, "New with io_uring demanded", err, unix.EPERM)
}

func cpuTime() time.Duration {
	var used unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

// cpuShare measures the process while the caller sleeps.
func cpuShare() float64 {
	const period = 200 * time.Millisecond
	before := cpuTime()
	time.Sleep(period)
	return float64(cpuTime()-before) / float64(period)
}

func resting() bool { return cpuShare() < 0.02 }

func TestLackOfDescriptorsPausesAccepting(t *testing.T) {
	if !isolated(t) {
		return
	}
	e := start(t, Options{})
	l := listen(t, e, "tcp")
	client := dialPlain(t, l)
	var limit unix.Rlimit
	check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	serveEcho(l)
	must.Eventually(t, "accepting pauses", func() bool { return e.Stats().AcceptPauses > 0 })
	// Its twenty attempts a second take more than a rest allows, on an emulated processor.
	must.Eventually(t, "the process does not spin", func() bool { return cpuShare() < 0.2 })
	if e.Resize(2) == nil || e.Stats().Workers != 1 {
		t.Error("a worker started without descriptors")
	}
	check(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	wantEcho(t, client)
}

func TestIdleWorkersRestUnlessAskedToSpin(t *testing.T) {
	if !isolated(t) {
		return
	}
	eachDriver(t, func(t *testing.T, driver Driver) {
		echoClient(t, start(t, Options{Driver: driver, Workers: 4}))
		echoClient(t, start(t, Options{Driver: driver, BusyPoll: time.Millisecond}))
		must.Eventually(t, "the process rests", resting)
	})
	client := echoClient(t, start(t, Options{BusyPoll: time.Hour}))
	must.Eventually(t, "the worker spins", func() bool { return !resting() })

	// The client is an ordinary socket. Left to the runtime's monitor, it would be polled every 10 ms.
	// The median leaves out the rounds in which an emulator ran its other processor, and charged us for it.
	waits := make([]time.Duration, 50)
	for i := range waits {
		before := cpuTime()
		wantEcho(t, client)
		time.Sleep(time.Microsecond)
		waits[i] = cpuTime() - before
	}
	slices.Sort(waits)
	if usual := waits[len(waits)/2]; usual > 6*time.Millisecond {
		t.Errorf("a spinning worker kept an ordinary socket waiting for %v of CPU time", usual)
	}
}

// The race detector adds memory of its own, and makes pools forget.
func racing() bool {
	build, _ := debug.ReadBuildInfo()
	return slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func roundTrip(c *Conn, message []byte) {
	check(c.SetDeadline(time.Now().Add(must.Patience)))
	must.Get(c.Write(message))
	check(c.WaitReadable())
	must.Get(io.ReadFull(c, message))
	check(c.SetDeadline(time.Time{}))
	_ = WorkerIndex(c.Context())
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		serveEcho(l)
		c := dial(e, l)
		for _, size := range []int{128, 100 << 10} {
			message := make([]byte, size)
			allocations := testing.AllocsPerRun(20, func() {
				for range 20 {
					roundTrip(c, message)
				}
			})
			if allocations > 0 && !racing() {
				t.Errorf("%v allocations in 20 round trips of %d bytes", allocations, size)
			}
		}
	})
}

func TestIdleConnectionHoldsNoBuffer(t *testing.T) {
	if !isolated(t) {
		return
	}
	const count = 400
	e := start(t, Options{})
	l := listen(t, e, "abstract")
	serveEcho(l)
	message := []byte(strings.Repeat("x", 10<<10))
	before := testhost.HeapInUse()
	for range count {
		roundTrip(dial(e, l), message)
	}
	each := (testhost.HeapInUse() - before) / count
	if t.Logf("%d bytes for two connections and a handler", each); each > 2<<10 && !racing() {
		t.Error("that is over 2 KiB")
	}
}

func BenchmarkEcho(b *testing.B) {
	for _, driver := range []Driver{IOUring, Epoll} {
		b.Run(string(driver), func(b *testing.B) {
			e := start(b, Options{Driver: driver})
			l := listen(b, e, "tcp")
			serveEcho(l)
			b.SetParallelism(64)
			b.ReportAllocs()
			b.RunParallel(func(turns *testing.PB) {
				for c, message := dial(e, l), make([]byte, 128); turns.Next(); {
					roundTrip(c, message)
				}
			})
		})
	}
}
