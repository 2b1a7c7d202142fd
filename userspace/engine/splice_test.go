package engine

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
)

// A flow is a ReadFrom under way: sender → from → to → receiver.
type flow struct {
	from, to         *Conn
	sender, receiver *net.TCPConn
	progress         atomic.Int64
	copied           int64 // valid once outcome has yielded
	outcome          <-chan error
}

func startFlow(t *testing.T, e *Engine, early string) *flow {
	f := new(flow)
	f.from, f.sender = connect(t, e)
	f.to, f.receiver = connect(t, e)
	source := &stream.Watched{Conn: stream.Prepend(f.from, []byte(early)), Progress: func() { f.progress.Add(1) }}
	f.outcome = background(func() (err error) {
		f.copied, err = f.to.ReadFrom(source)
		return err
	})
	return f
}

func (f *flow) splicing() bool { return holds(f.to, func() bool { return f.to.inflow != nil })() }

func (f *flow) holdsPipe() bool {
	return holds(f.to, func() bool { return f.to.inflow != nil && f.to.inflow.pipe != nil && f.to.kernelFull })()
}

func (f *flow) carry(t *testing.T, size int) {
	t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	must.Get(rand.NewChaCha8([32]byte{byte(size)}).Read(sent))
	written := background(func() error { _, err := f.sender.Write(sent); return err })
	must.Get(io.ReadFull(f.receiver, got))
	if check(receive(t, written)); !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes arrived changed", size)
	}
}

func (f *flow) reachSplice(t *testing.T) {
	t.Helper()
	must.Eventually(t, "bulk is spliced", func() bool { f.carry(t, 1<<20); return f.splicing() })
}

// clog returns how many bytes were sent before the sender was slowed.
func (f *flow) clog(t *testing.T) (sent int) {
	t.Helper()
	must.Eventually(t, "a pipe is held up", func() bool {
		f.reachSplice(t)
		if sent = fill(t, f.sender); f.holdsPipe() {
			return true
		}
		must.Get(io.CopyN(io.Discard, f.receiver, int64(sent)))
		return false
	})
	return sent
}

func TestSpliceKeepsOrderAndCounts(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		f := startFlow(t, e, "early")
		must.Get(io.CopyN(io.Discard, f.receiver, 5))
		total := 5
		for _, size := range []int{1, 4 << 20, 100, bulk, 3<<20 + 7, 1} {
			f.carry(t, size)
			total += size
		}
		check(f.sender.CloseWrite())
		if err := receive(t, f.outcome); err != nil || f.copied != int64(total) {
			t.Errorf("copied %d, %v, want %d", f.copied, err, total)
		}
	})
}

func TestIdleSpliceHoldsNothingAndSmallMessagesEndIt(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		f := startFlow(t, e, "early")
		must.Get(io.CopyN(io.Discard, f.receiver, 5))
		f.reachSplice(t)
		must.Eventually(t, "nothing is held", holds(f.to, func() bool {
			return f.to.inflow.pipe == nil && f.from.received == nil && !f.to.hasOutput()
		}))
		before := f.progress.Load()
		f.carry(t, 10)
		must.Eventually(t, "progress is reported", func() bool { return f.progress.Load() > before })
		must.Eventually(t, "the splice ends", func() bool { f.carry(t, 10); return !f.splicing() })
		f.reachSplice(t)
	})
}

func TestSlowReaderSlowsASpliceAndNobodyElse(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		f := startFlow(t, e, "")
		sent := f.clog(t)
		startFlow(t, e, "").reachSplice(t)
		check(f.sender.CloseWrite())
		must.Get(io.CopyN(io.Discard, f.receiver, int64(sent)))
		check(receive(t, f.outcome))
	})
}

func TestSpliceEndsWithTheReason(t *testing.T) {
	past := time.Unix(1, 0)
	for name, c := range map[string]struct {
		clogged bool
		event   func(*flow)
		want    error
	}{
		"source reset":       {false, func(f *flow) { reset(f.sender) }, unix.ECONNRESET},
		"source closed":      {false, func(f *flow) { check(f.from.Close()) }, net.ErrClosed},
		"read deadline":      {false, func(f *flow) { check(f.from.SetReadDeadline(past)) }, os.ErrDeadlineExceeded},
		"destination closed": {false, func(f *flow) { check(f.to.Close()) }, net.ErrClosed},
		"destination reset":  {true, func(f *flow) { reset(f.receiver) }, unix.ECONNRESET},
		"write deadline":     {true, func(f *flow) { check(f.to.SetWriteDeadline(past)) }, os.ErrDeadlineExceeded},
		"both aborted":       {true, func(f *flow) { check(errors.Join(f.from.Abort(), f.to.Abort())) }, net.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := start(t, Options{Workers: 1})
			f := startFlow(t, e, "")
			if f.reachSplice(t); c.clogged {
				f.clog(t)
			}
			c.event(f)
			wantError(t, "ReadFrom", receive(t, f.outcome), c.want)
			startFlow(t, e, "").reachSplice(t) // It would meet old bytes in a reused pipe.
		})
	}
}

func TestUrgentByteDoesNotStopASplice(t *testing.T) {
	f := startFlow(t, start(t, Options{Workers: 1}), "")
	f.reachSplice(t)
	check(must.Get(f.sender.SyscallConn()).Control(func(fd uintptr) { check(unix.Sendto(int(fd), []byte("!"), unix.MSG_OOB, nil)) }))
	f.carry(t, 1<<20)
}

func TestBulkIsCopiedWhereSpliceIsForbidden(t *testing.T) {
	if !isolated(t) {
		return
	}
	forbid(unix.SYS_SPLICE, unix.EPERM)
	startFlow(t, start(t, Options{Workers: 1}), "").carry(t, 8<<20)
}

func TestPipesAreBoundedAndClosed(t *testing.T) {
	ps := pipes{lent: maxPipes - 1}
	p := ps.take()
	if p == nil || ps.take() != nil {
		t.Fatal("want the last pipe, and no more")
	}
	p.held = 1
	if ps.give(p); len(ps.spare) > 0 {
		t.Error("a pipe that holds bytes was kept")
	}
	ps.give(ps.take())
	must.Eventually(t, "an unused pipe is closed", func() bool {
		ps.mutex.Lock()
		defer ps.mutex.Unlock()
		return len(ps.spare) == 0
	})
}

// pacer gives a span a write deadline that is past until its bytes have moved.
type pacer struct{ moved atomic.Bool }

func (p *pacer) NoteProgress() { p.moved.Store(true) }

func (p *pacer) StallDeadline() time.Time {
	if p.moved.Load() {
		return time.Time{}
	}
	return time.Unix(1, 0)
}

func TestSpanTakesItsLengthAndNoMore(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver Driver) {
		e := start(t, Options{Workers: 1, Driver: driver})
		from, sender := connect(t, e)
		to, receiver := connect(t, e)
		sent := make([]byte, 6<<20)
		must.Get(rand.NewChaCha8([32]byte{}).Read(sent))
		written := background(func() error { _, err := sender.Write(sent); return errors.Join(err, sender.Close()) })
		var got []byte
		read := background(func() (err error) { got, err = io.ReadAll(receiver); return err })

		var spliced int64
		for _, length := range []int64{1, 3<<20 + 1, 70_000, 1 << 20} {
			later := time.Now().Add(time.Hour)
			check(errors.Join(to.SetWriteDeadline(later), from.SetWriteDeadline(later)))
			n := must.Get(to.ReadFrom(&stream.Span{From: from, Length: length, Pace: new(pacer)}))
			if spliced += n; n > length {
				t.Fatalf("took %d of %d bytes", n, length)
			}
			if n > 0 && instant(min(to.writer.deadline.Load(), from.writer.deadline.Load())) != never {
				t.Error("progress did not move both write deadlines")
			}
			must.Get(io.CopyN(struct{ io.Writer }{to}, from, length-n))
		}
		rest := must.Get(io.ReadAll(from))
		check(errors.Join(to.Close(), receive(t, written), receive(t, read)))
		if want := 4<<20 + 70_002; spliced == 0 || !bytes.Equal(got, sent[:want]) || !bytes.Equal(rest, sent[want:]) {
			t.Errorf("%d bytes were spliced, %d arrived and %d were left, or they changed", spliced, len(got), len(rest))
		}
	})
}

func TestSurplusAfterASpanIsReadableAtOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // Or the worker's next receive would hide a fault.
	e := start(t, Options{Workers: 1})
	for range 20 {
		const length = 20_000
		from, sender := connect(t, e)
		to, _ := connect(t, e)
		must.Get(sender.Write(make([]byte, length+1)))
		check(from.WaitReadable())
		if n := must.Get(to.ReadFrom(&stream.Span{From: from, Length: length, Pace: new(pacer)})); n != length || !from.Readable() {
			t.Fatalf("took %d bytes, and the one more is not readable", n)
		}
	}
}

// A client may move between the end of its span and the moment when its goroutine next runs.
func TestASpanFollowsItsConnectionToAnotherWorker(t *testing.T) {
	e := start(t, Options{Workers: 2})
	e.engage(1)
	from, _ := connect(t, e)
	to, receiver := connect(t, e)
	spliced := background(func() error {
		_, err := to.ReadFrom(&stream.Span{From: from, Length: bulk, Pace: new(pacer)})
		return err
	})
	workers := *e.active.Load()
	first := workers[0]
	first.mutex.Lock()
	first.share.heir = workers[1]
	first.mutex.Unlock()
	must.Eventually(t, "the span ends, and its client moves at once", func() bool {
		first.mutex.Lock()
		defer first.mutex.Unlock()
		s := to.inflow
		if s == nil || len(first.transfers) > 0 {
			return false
		}
		from.outflow, to.inflow, s.ended = nil, nil, true
		if !first.passOn(to) {
			from.outflow, to.inflow, s.ended = s, s, false
			return false
		}
		s.done.open()
		return true
	})
	check(receive(t, spliced))
	must.Get(to.Write([]byte{1}))
	must.Get(io.ReadFull(receiver, make([]byte, 1)))
	check(from.Close())
}
