//go:build !race

// The race detector multiplies the memory that the engine uses.

package e2e_test

import (
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
	"github.com/cutwater/cutwater/tests/internal/stall"
)

func TestStalledRequestsWithRepeatedFieldsHoldLittle(t *testing.T) {
	wantBounded(t, stall.RepeatedFields)
}

func TestStalledRepliesHoldLittle(t *testing.T) {
	wantBounded(t, stall.UnreadReplies, stall.UnreadSocket)
}

func TestStalledUploadsHoldLittle(t *testing.T) {
	wantBounded(t, stall.StreamedUploads, stall.HeldUploads)
}

func TestStalledRPCAnswersHoldLittle(t *testing.T) { wantBounded(t, stall.UnreadAnswers) }

// wantBounded takes the mean of eight connections, which evens out the steps in which a heap grows.
func wantBounded(t *testing.T, kinds ...stall.Kind) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			host, front := rig.Loopback(t), stall.LoopbackFront(t)
			appliance := host.Cutwater("engine: {workers: 2}%s", stall.NewOrigins(t, host).Listeners(front))
			each, crowd := stall.Cost(t, appliance.Daemon, front, kind, 8)
			t.Logf("a connection that %s holds %.2f MiB%v", kind.Does, mebibytes(each), crowd)
			if each >= kind.Bound {
				t.Errorf("want under %g MiB", mebibytes(kind.Bound))
			}
			if crowd.CutOff() > 0 {
				t.Error("clients were cut off though nothing was short, so the figure shows nothing")
			}
		})
	}
}

func mebibytes(bytes int) float64 { return float64(bytes) / (1 << 20) }
