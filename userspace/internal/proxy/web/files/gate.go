package files

import (
	"context"

	"github.com/cutwater/cutwater/protocols/message"
)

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

// enter waits for room, until the request ends. The caller must leave, unless it fails.
func (g gate) enter(r *message.Request) error {
	if err := occupy(g, r); err != nil {
		return err
	}
	err := occupy(processCalls, r)
	if err != nil {
		<-g
	}
	return err
}

// occupy asks for the request's context, which costs allocations, only if it must wait.
func occupy(places chan struct{}, r *message.Request) error {
	select {
	case places <- struct{}{}:
		return nil
	default:
	}
	ctx := r.Context()
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (g gate) leave() {
	<-processCalls
	<-g
}
