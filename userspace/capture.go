package userspace

import (
	"context"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

type (
	// Capture is a stream of samples.
	Capture = report.Capture
	// Sample is a packet that XDP dropped, or would have but for observe mode.
	Sample = report.Sample
)

// Capture samples the packets dropped for a reason, which is a key of Stats.Drops
// or empty for all, until ctx ends. Only one capture runs at a time.
func (a Appliance) Capture(ctx context.Context, reason string) (Capture, error) {
	return askEither(ctx, a,
		func(daemon control.Firewall) (Capture, error) { return daemon.Capture(ctx, reason) },
		func() (Capture, error) { return firewall.CapturePinned(ctx, a.PinDir, reason) })
}
