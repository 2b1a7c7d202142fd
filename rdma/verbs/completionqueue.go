package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// pollBatch is how many completions one call into the device fetches.
const pollBatch = 32

// CompletionQueue collects the completions of one or more queue pairs.
type CompletionQueue struct {
	domain *Domain
	pairs  int // guarded by the domain
	fault  fault

	mu       sync.Mutex // comes before a work queue's
	handle   uintptr
	channel  uintptr
	queues   map[uint32]*workQueue // by serial
	call     fastCall
	entries  [pollBatch]ibvWC
	notified [2]uintptr // results of ibv_get_cq_event
	armed    bool

	// The waiter's turn guards the arguments and results of attempt.
	waiter  *waiter
	attempt func(uintptr) bool
	into    [pollBatch]Completion
	wanted  int
	found   int
	failure error
}

// NewCompletionQueue makes a queue for at least size completions. If more
// than that are left unpolled it overflows, and is of no more use.
func (d *Domain) NewCompletionQueue(size int) (*CompletionQueue, error) {
	return add(d, stageCompletionQueues, func() (q *CompletionQueue, err error) {
		if err := checkRange("the completion queue's size", size, 1, d.device.MaxCompletions); err != nil {
			return nil, err
		}
		q = &CompletionQueue{domain: d, queues: map[uint32]*workQueue{}}
		q.attempt = q.pollOrArm
		if q.channel, err = ibvCreateCompChannel.create(d.device.handle); err != nil {
			return nil, err
		}
		if q.waiter, err = newWaiter(at[ibvCompChannel](q.channel).fd); err != nil {
			return nil, errors.Join(err, ibvDestroyCompChannel.do(q.channel))
		}
		if q.handle, err = ibvCreateCQ.create(d.device.handle, uintptr(size), 0, q.channel, 0); err != nil {
			return nil, errors.Join(err, q.destroy())
		}
		d.device.watchers.Store(q.handle, func(err error) {
			q.fault.set(err)
			q.waiter.wake()
		})
		return q, nil
	})
}

// Poll fills into with the completions that are ready, and returns how many. It does not wait or allocate.
// A request that failed is a completion like any other: an error here means that the queue itself has.
func (q *CompletionQueue) Poll(into []Completion) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.poll(into)
}

// Wait is Poll, but sleeps until there is a completion or ctx ends. Leaving early loses
// nothing and cancels no request. It allocates only when ctx differs from the last one.
func (q *CompletionQueue) Wait(ctx context.Context, into []Completion) (int, error) {
	if len(into) == 0 {
		return 0, invalid("there is no room for a completion")
	}
	if count, err := q.Poll(into); count > 0 || err != nil {
		return count, err
	}
	if err := q.waiter.enter(ctx); err != nil {
		return 0, err
	}
	defer q.waiter.leave()
	q.wanted = min(len(into), pollBatch)
	if err := q.waiter.until(ctx, q.attempt); err != nil {
		return 0, err
	}
	return copy(into, q.into[:q.found]), q.failure
}

// pollOrArm reports false only when the queue was empty after it was armed, so that no wake-up is lost.
func (q *CompletionQueue) pollOrArm(uintptr) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.found, q.failure = q.poll(q.into[:q.wanted]); q.found > 0 || q.failure != nil {
		return true
	}
	if q.failure = q.arm(); q.failure == nil {
		q.found, q.failure = q.poll(q.into[:q.wanted])
	}
	return q.found > 0 || q.failure != nil
}

// arm asks for an event at the next completion. Each request gives one event, which is consumed here.
func (q *CompletionQueue) arm() error {
	if q.armed {
		if q.invoke(ibvGetCQEvent.address, q.channel, addressOf(&q.notified[0]), addressOf(&q.notified[1])) != 0 {
			return nil // not fired yet; a failed device is reported by its own event
		}
		q.invoke(ibvAckCQEvents.address, q.handle, 1, 0)
	}
	status := q.invoke(q.domain.device.context().reqNotifyCQ, q.handle, 0, 0)
	if q.armed = status == 0; !q.armed {
		return os.NewSyscallError("ibv_req_notify_cq", unix.Errno(status))
	}
	return nil
}

func (q *CompletionQueue) poll(into []Completion) (count int, err error) {
	if q.handle == 0 {
		return 0, net.ErrClosed
	}
	for count < len(into) {
		wanted := min(len(into)-count, pollBatch)
		got := q.invoke(q.domain.device.context().pollCQ, q.handle, uintptr(wanted), addressOf(&q.entries[0]))
		if got < 0 {
			q.fault.set(fmt.Errorf("ibv_poll_cq failed with %d", got))
		}
		for i := range got {
			if completion, ok := q.decode(&q.entries[i]); ok {
				into[count] = completion
				count++
			}
		}
		if got < wanted {
			break
		}
	}
	if count > 0 {
		return count, nil
	}
	return 0, q.fault.get()
}

// decode reports false for what a closed queue pair left behind.
func (q *CompletionQueue) decode(entry *ibvWC) (c Completion, ok bool) {
	if queue := q.queues[uint32(entry.wrID>>32)]; queue != nil {
		c, ok = queue.complete(uint32(entry.wrID))
	}
	c.Status, c.QueuePair = entry.status, entry.qpNum
	switch {
	case c.Status != StatusSuccess: // the entry's other fields are undefined
		c.Length = 0
	case c.Op == OpReceive:
		c.Length = int(entry.byteLen)
		if entry.opcode == ibvWCRecvRDMAWithImm {
			c.Op = OpReceiveWrite
		}
		if c.HasImmediate = entry.wcFlags&ibvWCWithImm != 0; c.HasImmediate {
			c.Immediate = binary.BigEndian.Uint32(entry.immData[:])
		}
	}
	return c, ok
}

func (q *CompletionQueue) invoke(function, first, second, third uintptr) int {
	q.call.function = function
	return q.call.call(first, second, third)
}

func (q *CompletionQueue) attach(queue *workQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queues[queue.serial] = queue
}

func (q *CompletionQueue) detach(queue *workQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.queues, queue.serial)
}

// Close destroys the queue. It fails with [ErrBusy] while a queue pair uses it.
func (q *CompletionQueue) Close() error { return q.domain.remove(stageCompletionQueues, q) }

func (q *CompletionQueue) destroy() error {
	if q.pairs > 0 {
		return fmt.Errorf("the completion queue is %w by a queue pair", ErrBusy)
	}
	q.waiter.close()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.handle != 0 {
		q.domain.device.watchers.Delete(q.handle)
		if err := destroyed(ibvDestroyCQ.do(q.handle)); err != nil {
			return err
		}
		q.handle = 0
	}
	return ibvDestroyCompChannel.do(q.channel)
}
