package verbs

import (
	"errors"
	"fmt"
	"unsafe"
)

// SharedReceiveQueue holds receives for several queue pairs. Before closing one of them, disconnect
// it and poll its completions: a receive whose completion is lost stays held until this queue closes.
type SharedReceiveQueue struct {
	domain   *Domain
	handle   uintptr
	receives *workQueue
	pairs    int // guarded by the domain
}

// NewSharedReceiveQueue makes a queue for depth receives of up to maxSegments segments each.
func (d *Domain) NewSharedReceiveQueue(depth, maxSegments int) (*SharedReceiveQueue, error) {
	return add(d, stageSharedQueues, func() (*SharedReceiveQueue, error) {
		if err := errors.Join(
			checkRange("depth", depth, 1, d.device.MaxQueueDepth),
			checkRange("maxSegments", maxSegments, 1, d.device.MaxSegments),
		); err != nil {
			return nil, err
		}
		attributes := ibvSRQInitAttr{maxWR: uint32(depth), maxSGE: uint32(maxSegments)}
		handle, err := ibvCreateSRQ.create(d.handle, uintptr(unsafe.Pointer(&attributes)))
		if err != nil {
			return nil, err
		}
		receives := newWorkQueue(handle, d.device.context().postSRQRecv, depth, limits{d, maxSegments, 0}, false)
		return &SharedReceiveQueue{domain: d, handle: handle, receives: receives}, nil
	})
}

// PostReceive posts a batch as [QueuePair.PostSend] does. A completion goes to
// the completion queue of whichever pair took the receive.
func (s *SharedReceiveQueue) PostReceive(requests ...Receive) error {
	return s.receives.postReceives(requests)
}

// Close destroys the queue. It fails with [ErrBusy] while a queue pair uses it.
func (s *SharedReceiveQueue) Close() error { return s.domain.remove(stageSharedQueues, s) }

func (s *SharedReceiveQueue) destroy() error {
	if s.pairs > 0 {
		return fmt.Errorf("the shared receive queue is %w by a queue pair", ErrBusy)
	}
	s.receives.stop()
	if err := destroyed(ibvDestroySRQ.do(s.handle)); err != nil {
		return err
	}
	s.receives.abandon()
	for queue := range s.domain.members[stageCompletionQueues] {
		queue.(*CompletionQueue).detach(s.receives)
	}
	return nil
}
