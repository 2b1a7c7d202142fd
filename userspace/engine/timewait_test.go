package engine

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestSkippingTimeWaitLosesNothingAndLeavesNoSocket(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		for _, backedUp := range []bool{false, true} {
			c, peer := connect(t, e)
			accepted := must.Get(c.Write([]byte("unread")))
			if backedUp {
				accepted += fill(t, c)
			}
			ports := fmt.Sprintf(":%04X 0100007F:%04X ", c.local.Port(), c.remote.Port())
			gone := func() bool { return !strings.Contains(string(must.Get(os.ReadFile("/proc/net/tcp"))), ports) }
			if gone() {
				t.Fatal("the open socket is not listed")
			}
			c.SkipTimeWait(true)
			check(c.Close())
			if !backedUp {
				must.Eventually(t, "the socket goes before the peer reads", gone)
			}
			if got, err := io.Copy(io.Discard, peer); got != int64(accepted) || err != nil {
				t.Errorf("the peer got %d of %d bytes, and %v", got, accepted, err)
			}
			check(peer.Close())
			must.Eventually(t, "the socket goes", gone)
		}
	})
}
