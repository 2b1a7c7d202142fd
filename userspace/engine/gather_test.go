package engine

import (
	"bytes"
	"crypto/rand"
	"io"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

func gatherInBackground(t *testing.T, c *Conn, size int) <-chan error {
	t.Helper()
	outcome := background(func() error {
		if !c.Gather(size) {
			return io.ErrUnexpectedEOF
		}
		return nil
	})
	must.Eventually(t, "it waits", holds(c, func() bool { return c.gathering }))
	return outcome
}

func TestGatherWaitsForTheLastByteAndTakesNone(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		sent, got := make([]byte, 512<<10), make([]byte, 512<<10)
		must.Get(rand.Read(sent))
		must.Get(peer.Write(sent[:100]))
		outcome := gatherInBackground(t, c, len(sent))
		must.Get(peer.Write(sent[100 : len(sent)-1]))
		must.Eventually(t, "all but a byte have come", holds(c, func() bool { return c.hasQueued(len(sent) - 101) }))
		if len(outcome) > 0 {
			t.Fatal("it did not wait for the last byte")
		}
		must.Get(peer.Write(sent[len(sent)-1:]))
		check(receive(t, outcome))
		must.Get(io.ReadFull(c, got))
		if !bytes.Equal(got, sent) {
			t.Error("the bytes changed")
		}
		must.Get(peer.Write([]byte("x")))
		must.Get(c.Read(got)) // one byte wakes a reader again
	})
}

func TestGatherGivesUpAndLosesNothing(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		for _, cause := range []string{"the deadline", "the end of input", "Close"} {
			c, peer := connect(t, e)
			must.Get(peer.Write([]byte("a")))
			outcome := gatherInBackground(t, c, 1<<20)
			must.Get(peer.Write([]byte("b")))
			switch cause {
			case "the deadline":
				check(c.SetReadDeadline(time.Now()))
			case "the end of input":
				check(peer.CloseWrite())
			default:
				check(c.Close())
			}
			wantError(t, cause, receive(t, outcome), io.ErrUnexpectedEOF)
			if cause == "Close" {
				continue
			}
			got := make([]byte, 2)
			check(c.SetReadDeadline(time.Time{}))
			if _, err := io.ReadFull(c, got); string(got) != "ab" {
				t.Errorf("after %s, read %q: %v", cause, got, err)
			}
		}
	})
}
