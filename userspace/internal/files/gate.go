package files

import "context"

// A call that waits for a disk holds a thread, while Go runs everything else on other threads, and
// ends the process at 10,000 of them. These bound the calls under way.
const (
	maxCallsOfFolder  = 64
	maxCallsOfProcess = 4096
)

var processCalls = make(chan struct{}, maxCallsOfProcess)

// A gate admits one folder's calls to the disk, so that a stuck mount holds up only its own requests.
type gate chan struct{}

func newGate() gate { return make(gate, maxCallsOfFolder) }

// enter waits for room. The caller must leave, unless it fails.
func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case processCalls <- struct{}{}:
		return nil
	case <-ctx.Done():
		<-g
		return context.Cause(ctx)
	}
}

func (g gate) leave() {
	<-processCalls
	<-g
}
