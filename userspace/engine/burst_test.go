package engine

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

// haltLoop keeps the loop from its next turn until the returned function is called.
func haltLoop(t *testing.T, e *Engine, c *Conn) (resume func()) {
	resume = e.Pause()
	must.Eventually(t, "the batch is over", holds(c, func() bool { return len(c.worker.transfers) == 0 }))
	return resume
}

func TestBulkKeepsItsOrderThroughBursts(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		from, sender := connect(t, e)
		to, receiver := connect(t, e)
		sent, got := make([]byte, 16<<20+3), make([]byte, 16<<20+3)
		must.Get(rand.NewChaCha8([32]byte{}).Read(sent))
		written := background(func() error { _, err := sender.Write(sent); _ = sender.CloseWrite(); return err })
		relayed := background(func() error {
			for {
				b, unread, err := from.ReadBuffer()
				if err != nil {
					return err
				}
				must.Get(to.Write(unread))
				b.Release()
			}
		})
		must.Get(io.ReadFull(receiver, got))
		check(receive(t, written))
		if wantError(t, "relaying", receive(t, relayed), io.EOF); !bytes.Equal(got, sent) {
			t.Error("the bytes arrived changed")
		}
	})
}

func TestAWriterSendsOneBurstWithoutTheLoop(t *testing.T) {
	e := start(t, Options{Workers: 1})
	c, peer := connect(t, e)
	resume := haltLoop(t, e, c)
	defer resume()
	go func() { _, _ = io.Copy(io.Discard, peer) }()
	if taken := fill(t, c); taken <= maxSend || taken > 2*(maxBurst+2)*maxSend { // A turn may have been under way.
		t.Errorf("%d bytes were taken", taken)
	}
}

func TestAResetThatAWriterMeetsIsNoCleanEnd(t *testing.T) {
	e := start(t, Options{Workers: 1})
	c, peer := connect(t, e)
	resume := haltLoop(t, e, c)
	reset(peer)
	check(c.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)))
	_, _ = c.Write(make([]byte, 2*maxSend))
	resume()
	_, err := c.Read(make([]byte, 1))
	wantError(t, "Read", err, unix.ECONNRESET)
}
