package engine

import (
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func TestCloseWakesEveryWaiter(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, _ := connect(t, e)
		fill(t, c)
		waiters := []<-chan error{
			background(c.WaitReadable),
			background(c.Flush),
			background(func() error { _, err := c.Read(make([]byte, 1)); return err }),
			background(func() error { _, err := c.Write(make([]byte, 64<<20)); return err }),
		}
		must.Eventually(t, "both directions wait", holds(c, func() bool { return c.reader.occupied && c.writer.occupied }))
		check(c.Close())
		for _, waiter := range waiters {
			wantError(t, "a waiter", receive(t, waiter), net.ErrClosed)
		}
		wantError(t, "a second Close", c.Close(), net.ErrClosed)
		wantError(t, "SetDeadline", c.SetDeadline(time.Time{}), net.ErrClosed)
	})
}

func TestCloseWriteEndsOneDirection(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		accepted := fill(t, c)
		check(c.CloseWrite())
		_, err := c.Write([]byte("x"))
		wantError(t, "Write", err, unix.EPIPE)
		if got := must.Get(io.Copy(io.Discard, peer)); got != int64(accepted) {
			t.Errorf("the peer got %d of %d bytes", got, accepted)
		}
		must.Get(peer.Write([]byte("reply")))
		check(peer.Close())
		if got := must.Get(io.ReadAll(c)); string(got) != "reply" {
			t.Errorf("read %q", got)
		}
	})
}

func TestCloseLosesNothingWhileThePeerSends(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		accepted := fill(t, c)
		check(c.Close())
		must.Get(peer.Write(make([]byte, 16<<20))) // More than the kernel holds: it must be discarded.
		got := 0
		for chunk := make([]byte, 32<<10); ; {
			_, _ = peer.Write([]byte("more"))
			n, err := peer.Read(chunk)
			if got += n; err != nil {
				wantError(t, "the peer's Read", err, io.EOF)
				break
			}
		}
		if got != accepted {
			t.Errorf("the peer got %d of %d bytes", got, accepted)
		}
		must.Eventually(t, "the socket closes though the peer stays", func() bool { return e.Stats().Connections == 0 })
	})
}

func TestEndingGivesUpWithoutProgress(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		e.stallLimit = time.Millisecond
		closed, peer := connect(t, e)
		halfClosed, _ := connect(t, e)
		fill(t, closed)
		fill(t, halfClosed)
		check(closed.Close())
		check(halfClosed.CloseWrite())
		wantError(t, "Flush after CloseWrite", halfClosed.Flush(), unix.ETIMEDOUT)
		wantError(t, "WaitReadable after CloseWrite", halfClosed.WaitReadable(), unix.ETIMEDOUT)
		must.Eventually(t, "the closed one is given up", func() bool { return e.Stats().Connections == 1 })
		_, err := io.Copy(io.Discard, peer)
		wantError(t, "the peer's Read", err, unix.ECONNRESET)
	})
}

func TestProgressPostponesGivingUp(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		fill(t, c)
		check(c.Close())
		var first instant
		must.Eventually(t, "the first review", holds(c, func() bool { first = c.lastProgress; return first != 0 }))
		must.Get(io.CopyN(io.Discard, peer, 512<<10))
		must.Eventually(t, "progress is noted", holds(c, func() bool { return c.lastProgress > first || c.released }))
	})
}

func TestAbortResetsUnlessClosedFirst(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		check(c.Abort())
		_, err := io.ReadAll(peer)
		wantError(t, "the peer's Read", err, unix.ECONNRESET)

		c, peer = connect(t, e)
		must.Get(c.Write([]byte("whole")))
		check(c.Close())
		wantError(t, "Abort after Close", c.Abort(), net.ErrClosed)
		if got := must.Get(io.ReadAll(peer)); string(got) != "whole" {
			t.Errorf("the peer read %q", got)
		}
	})
}
