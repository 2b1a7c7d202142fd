package engine

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func TestAcceptedBytesOutliveTheirDeadline(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		accepted := fill(t, c)
		check(c.SetWriteDeadline(time.Now()))
		wantError(t, "Flush", c.Flush(), os.ErrDeadlineExceeded)
		check(c.Close())
		if got := must.Get(io.Copy(io.Discard, peer)); got != int64(accepted) {
			t.Errorf("the peer got %d of %d accepted bytes", got, accepted)
		}
	})
}

func TestFlushWaitsForTheKernel(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		accepted := fill(t, c)
		drained := background(func() error { _, err := io.CopyN(io.Discard, peer, int64(accepted)); return err })
		check(c.Flush())
		if holds(c, c.hasOutput)() {
			t.Error("Flush returned with bytes unsent")
		}
		check(receive(t, drained))
	})
}

func TestFailureIsStickyAndFollowsEarlierInput(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		fill(t, c)
		reply := strings.Repeat("too large ", 2000)
		must.Get(io.WriteString(peer, reply))
		must.Eventually(t, "the reply has arrived", func() bool {
			var left int32
			check(control(must.Get(peer.SyscallConn()), func(socket int) error { left = unacknowledged(int32(socket)); return nil }))
			return left == 0
		})
		reset(peer)
		failure := c.Flush()
		wantError(t, "Flush", failure, unix.ECONNRESET)
		got, err := io.ReadAll(c)
		if string(got) != reply {
			t.Errorf("read %d of the %d bytes sent before the reset", len(got), len(reply))
		}
		wantError(t, "Read", err, failure)
		_, err = c.Write([]byte("x"))
		wantError(t, "Write", err, failure)
		wantError(t, "WaitReadable", c.WaitReadable(), failure)
	})
}

func TestDeadlinesNeverFireEarly(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		for _, earlier := range []time.Duration{time.Hour, 10 * time.Millisecond, -time.Hour} {
			check(c.SetReadDeadline(time.Now().Add(earlier)))
			deadline := time.Now().Add(50 * time.Millisecond)
			check(c.SetReadDeadline(deadline))
			wantError(t, "WaitReadable", receive(t, background(c.WaitReadable)), os.ErrDeadlineExceeded)
			if early := time.Until(deadline); early > 0 {
				t.Errorf("replacing a deadline at %v: fired %v early", earlier, early)
			}
		}
		must.Get(peer.Write([]byte("x")))
		check(c.SetReadDeadline(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
		check(c.WaitReadable())
		check(c.SetReadDeadline(time.Now()))
		wantError(t, "WaitReadable with input", c.WaitReadable(), os.ErrDeadlineExceeded)
		check(c.SetReadDeadline(time.Time{}))
		if n := must.Get(c.Read(make([]byte, 8))); n != 1 {
			t.Errorf("read %d bytes after the timeouts, want 1", n)
		}
	})
}

func TestReadableTellsOfInputAndItsEnd(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		must.Get(peer.Write(make([]byte, minReceive)))
		must.Eventually(t, "input shows", c.Readable)
		must.Get(io.ReadFull(c, make([]byte, minReceive)))
		if c.Readable() {
			t.Error("readable with all input read")
		}
		check(peer.Close())
		must.Eventually(t, "the end shows", c.Readable)
		wantError(t, "WaitReadable", c.WaitReadable(), io.EOF)
	})
}

func TestUrgentByteHidesNoInput(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		peer := dialPlain(t, l).(*net.TCPConn)
		must.Get(peer.Write([]byte("before")))
		check(control(must.Get(peer.SyscallConn()), func(socket int) error { return unix.Send(socket, []byte("!"), unix.MSG_OOB) }))
		must.Get(peer.Write([]byte("after")))
		c := must.Get(l.Accept())
		check(c.SetDeadline(time.Now().Add(must.Patience)))
		must.Get(io.ReadFull(c, make([]byte, len("beforeafter"))))
	})
}

func TestPeersDepartureShowsWhileNobodyReads(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		calls := make(chan bool, 8)
		c.OnPeerGone(func(reset bool) {
			check(c.SetReadDeadline(time.Now())) // This takes the worker's mutex.
			calls <- reset
		})
		must.Get(peer.Write(make([]byte, 4*minReceive)))
		must.Eventually(t, "the read queue is full", holds(c, func() bool { return c.received != nil }))
		check(peer.CloseWrite())
		if receive(t, calls) {
			t.Error("a half-close was reported as a reset")
		}
		reset(peer)
		if !receive(t, calls) {
			t.Error("a reset was reported as a half-close")
		}
		c.OnPeerGone(func(reset bool) { calls <- reset })
		if len(calls) != 1 || !<-calls {
			t.Error("a late function was not told of the reset at once, and once only")
		}
	})
}

func TestSlowReaderSlowsTheSenderBothWays(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		conns := make(chan *Conn, 1)
		serve(l, func(c *Conn) { conns <- c; _, _ = c.ReadFrom(c) })
		peer := dialPlain(t, l).(*net.TCPConn)
		sent := fill(t, peer)
		c := receive(t, conns)
		if !holds(c, func() bool {
			return (c.received == nil || cap(c.received.B) <= maxReceive) &&
				(c.queued == nil || cap(c.queued.B) <= maxSend) && (c.sending == nil || cap(c.sending.B) <= maxSend)
		})() {
			t.Error("a buffer outgrew its bound")
		}
		check(peer.CloseWrite())
		if got := must.Get(io.Copy(io.Discard, peer)); got != int64(sent) {
			t.Errorf("%d of %d bytes came back", got, sent)
		}
	})
}

func TestBulkTransferLetsOthersThrough(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		serveEcho(l)
		bulk := dial(e, l)
		var pumps sync.WaitGroup
		pumps.Go(func() { _, _ = bulk.ReadFrom(rand.Reader) })
		must.Get(io.CopyN(io.Discard, bulk, 1<<20))
		pumps.Go(func() { _, _ = io.Copy(io.Discard, bulk) })
		small := dialPlain(t, l)
		for range 50 {
			wantEcho(t, small)
		}
		check(bulk.Abort())
		pumps.Wait()
	})
}

func TestConcurrentWritesDoNotInterleave(t *testing.T) {
	const size, writers = 5*maxSend + 1, 8
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		for i := range writers {
			go func() { must.Get(c.Write(bytes.Repeat([]byte{byte(i)}, size))) }()
		}
		message := make([]byte, size)
		for range writers {
			must.Get(io.ReadFull(peer, message))
			if bytes.Count(message, message[:1]) != size {
				t.Error("two writes were mixed")
			}
		}
	})
}

func TestReusedDescriptorMeetsNoOldData(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "abstract")
		serveEcho(l)
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for range 100 {
					c, mine := dial(e, l), rand.Text()
					must.Get(io.WriteString(c, mine+strings.Repeat("left unread", 1000)))
					got := make([]byte, len(mine))
					if _, err := io.ReadFull(c, got); err != nil || string(got) != mine {
						t.Errorf("sent %q and got %q, %v", mine, got, err)
					}
					must.Get(io.WriteString(c, "left unsent"))
					check(c.Abort())
				}
			})
		}
		clients.Wait()
	})
}

func TestSocketHeldByAChildCannotDisturbItsSuccessor(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		old, oldPeer := connect(t, e)
		defer unix.Close(must.Get(unix.Dup(int(old.socket))))
		check(old.Close())
		must.Eventually(t, "it is closed", func() bool { return e.Stats().Connections == 0 })
		c, peer := connect(t, e)
		check(oldPeer.Close())
		for range 3 {
			must.Get(peer.Write([]byte("x")))
			must.Get(c.Read(make([]byte, 1)))
		}
		if c.Readable() {
			t.Error("the old socket's end was taken for the new one's")
		}
	})
}
