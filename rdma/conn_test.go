package rdma

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/rdma/internal/rsocket"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/cutwater/cutwater/rdma/verbs.listingThread"))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func await[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

// owned has the test free a connection.
func owned(t testing.TB, conn net.Conn) *Conn {
	c := conn.(*Conn)
	t.Cleanup(func() {
		_ = c.Abort()
		await(t, c.released)
	})
	return c
}

func noise(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}

// A spy sees a connection's posts, and can delay them.
type spy struct {
	link
	posts  atomic.Int64
	probes chan struct{}
	hold   bool
	held   []rsocket.Write
}

func spyOn(c *Conn) *spy {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &spy{link: c.link, probes: make(chan struct{}, 100)}
	c.link = s
	return s
}

func (s *spy) post(batch []rsocket.Write) {
	s.posts.Add(1)
	if s.hold {
		s.held = slices.Clone(batch)
		return
	}
	if batch[0].Probe && len(s.probes) < cap(s.probes) {
		s.probes <- struct{}{}
	}
	s.link.post(batch)
}

// settle exchanges a byte each way, after which both ends have made their opening offers.
func settle(t testing.TB, a, b *Conn) {
	for _, ends := range [][2]*Conn{{a, b}, {b, a}} {
		must.Get(ends[0].Write([]byte{1}))
		must.Get(ends[1].Read(make([]byte, 1)))
		check(t, ends[0].Flush())
	}
}

func hurryWatchdog(c *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchdog.period = 10 * time.Millisecond
	c.watchdog.timer.Reset(0)
}

func TestConnKeepsTheContractOfNet(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b := pair(t)
		return a, b, func() { _, _ = a.Abort(), b.Abort() }, nil
	})
}

func TestHalfClosedConnStillReadsWhileBothDirectionsAreFull(t *testing.T) {
	a, b := pair(t)
	want := noise(1 << 20)
	outcomes := make(chan error, 2)
	go func() {
		_, err := a.Write(want)
		outcomes <- errors.Join(err, a.CloseWrite())
	}()
	go func() {
		_, err := io.Copy(b, b)
		_, lastErr := b.Write([]byte("after the end"))
		outcomes <- errors.Join(err, lastErr, b.Close())
	}()
	if got := must.Get(io.ReadAll(a)); string(got) != string(want)+"after the end" {
		t.Errorf("read %d bytes that differ", len(got))
	}
	check(t, errors.Join(await(t, outcomes), await(t, outcomes), a.Flush()))
	_, err := a.Write([]byte{1})
	wantError(t, err, syscall.EPIPE)
}

func TestCloseDeliversWhatWasWritten(t *testing.T) {
	a, b := pair(t)
	want := noise(200 << 10) // more than the peer has room for
	must.Get(a.Write(want))
	check(t, a.Close())
	if got := must.Get(io.ReadAll(b)); !bytes.Equal(got, want) {
		t.Errorf("read %d bytes that differ", len(got))
	}
	await(t, a.released)
	await(t, b.released)
	_, err := b.Write([]byte{1})
	wantError(t, err, syscall.EPIPE)
}

func TestCutConnectionIsNeverACleanEnd(t *testing.T) {
	a, b := pair(t)
	must.Get(a.Write([]byte("part")))
	check(t, a.Flush())
	check(t, a.Abort())
	await(t, b.released) // the ring is gone, and what arrived is not
	got, err := io.ReadAll(b)
	if string(got) != "part" || errors.Is(err, io.EOF) {
		t.Errorf("read %q, %v", got, err)
	}
	wantError(t, err, syscall.ECONNRESET)
	_, err = b.Write([]byte{1})
	wantError(t, err, syscall.ECONNRESET)
}

func TestFlushReportsWhatThePeerNeverTook(t *testing.T) {
	a, b := pair(t)
	must.Get(a.Write(noise(200 << 10)))
	check(t, a.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
	wantError(t, a.Flush(), os.ErrDeadlineExceeded)
	check(t, a.SetWriteDeadline(time.Time{}))
	check(t, b.Abort())
	wantError(t, a.Flush(), syscall.ECONNRESET)
}

func TestEndsThatBothCloseWithFullBuffersDoNotWaitForEachOther(t *testing.T) {
	a, b := pair(t)
	must.Get(a.Write(noise(250 << 10)))
	must.Get(b.Write(noise(250 << 10)))
	check(t, errors.Join(a.Close(), b.Close()))
	for _, c := range []*Conn{a, b} {
		if await(t, c.released); errors.Is(c.down, syscall.ETIMEDOUT) {
			t.Error("it waited for the watchdog")
		}
	}
}

func TestClosedConnGivesUpOnAPeerThatDoesNotRead(t *testing.T) {
	a, b := pair(t)
	must.Get(a.Write(noise(200 << 10)))
	check(t, a.Close())
	hurryWatchdog(a)
	await(t, a.released)
	_, err := io.ReadAll(b)
	wantError(t, err, syscall.ECONNRESET)
}

func TestSilentPeerIsProbedUnseen(t *testing.T) {
	a, b := pair(t)
	s := spyOn(a)
	hurryWatchdog(a)
	await(t, s.probes)
	await(t, s.probes) // so the first was acknowledged
	if b.Readable() {
		t.Error("a probe reached the reader")
	}
	settle(t, a, b)
}

func TestPeersDepartureIsToldWithoutReading(t *testing.T) {
	a, b := pair(t)
	told := make(chan bool, 4)
	b.OnPeerGone(func(reset bool) {
		if told <- reset; reset {
			_ = b.Close()
		}
	})
	check(t, a.CloseWrite())
	if await(t, told) || !b.Readable() {
		t.Fatal("a half-close was not told as one")
	}
	wantError(t, b.WaitReadable(), io.EOF)
	check(t, a.Abort())
	if !await(t, told) {
		t.Error("an abort was told as a clean end")
	}
}

func TestCleanCloseIsToldOnceEvenLate(t *testing.T) {
	a, b := pair(t)
	check(t, a.Close())
	await(t, b.released)
	var told []bool
	b.OnPeerGone(func(reset bool) { told = append(told, reset) })
	if len(told) != 1 || told[0] {
		t.Errorf("told %v", told)
	}
}

func TestLongWriteIsOnePost(t *testing.T) {
	a, b := pair(t)
	settle(t, a, b)
	s := spyOn(a)
	must.Get(a.Write(noise(100 << 10))) // it spans both of the peer's buffers
	check(t, a.Flush())
	if posts := s.posts.Load(); posts != 1 {
		t.Errorf("%d posts", posts)
	}
}

func TestWritesDuringFlightShareOnePost(t *testing.T) {
	a, b := pair(t)
	settle(t, a, b)
	s := spyOn(a)
	s.hold = true
	for range 100 {
		must.Get(a.Write([]byte("0123456789")))
	}
	a.mu.Lock()
	s.hold = false
	s.link.post(s.held)
	a.mu.Unlock()
	must.Get(io.ReadFull(b, make([]byte, 1000)))
	if posts := s.posts.Load(); posts != 2 {
		t.Errorf("%d posts, want one for the first write and one for the rest", posts)
	}
}
