package firewall

import (
	"context"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Capture samples the drops for a reason, or for all if it is empty, until ctx ends.
func (f *Firewall) Capture(ctx context.Context, reason string) (report.Capture, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.kernel == nil {
		return nil, loader.ErrNotFiltering
	}
	started, err := f.kernel.Capture(reason)
	if err != nil {
		return nil, err
	}
	return capture{ctx, started}, nil
}

// CapturePinned is Capture with no Firewall. It holds no lock that another
// command or a starting daemon needs.
func CapturePinned(ctx context.Context, pinDir, reason string) (report.Capture, error) {
	started, err := loader.CapturePinned(pinDir, reason)
	if err != nil {
		return nil, err
	}
	return capture{ctx, started}, nil
}

type capture struct {
	ctx context.Context
	*loader.Capture
}

func (c capture) Next() (report.Sample, error) {
	sample, err := c.Capture.Next(c.ctx)
	return report.Sample(sample), err
}
