package verbs

import (
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// workQueue posts to a send or a receive queue, and holds each request's regions until it completes.
// The device knows a request by the queue's serial and the index of its slot.
type workQueue struct {
	limits
	serial uint32
	sends  bool // then a completion also stands for the unsignaled requests before it

	mu      sync.Mutex
	handle  uintptr // 0 once closed
	post    fastCall
	refused uintptr // where the device points at the first request that it did not take
	slots   []slot
	// The free slots are order[taken:freed+len(order)], modulo its length. A send queue
	// frees them as it took them, so its oldest slot in use is order[freed].
	order        []uint32
	taken, freed int
	batch        []scratch // grows to the longest batch
}

type slot struct {
	id      uint64
	op      Op
	length  int
	used    bool
	regions []*Region
}

// scratch is one request as C reads it during a post.
type scratch struct {
	request  ibvSendWR
	segments []ibvSGE
	inline   []byte
}

var serials atomic.Uint32

func newWorkQueue(handle, post uintptr, depth int, l limits, sends bool) *workQueue {
	q := &workQueue{
		limits: l, serial: serials.Add(1), sends: sends, handle: handle, post: fastCall{function: post},
		slots: make([]slot, depth), order: make([]uint32, depth),
	}
	regions := make([]*Region, depth*l.segments)
	for i := range q.slots {
		q.slots[i].regions = regions[i*l.segments:][:0:l.segments]
		q.order[i] = uint32(i)
	}
	return q
}

func (q *workQueue) postSends(requests []Send) error {
	for i := range requests {
		if err := q.checkSend(&requests[i]); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
	}
	return q.postBatch(len(requests), func(i int, s *slot, out *scratch) bool {
		send := &requests[i]
		s.id, s.op = send.ID, send.Op
		if !s.hold(send.Segments, out) {
			return false
		}
		if s.length += copy(out.inline, send.Inline); len(send.Inline) > 0 {
			out.segments[0] = ibvSGE{addr: uint64(addressOf(&out.inline[0])), length: uint32(s.length)}
			out.request.numSGE = 1
		}
		send.encode(&out.request)
		return true
	})
}

func (q *workQueue) postReceives(requests []Receive) error {
	for i := range requests {
		if _, err := q.checkSegments(requests[i].Segments); err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
	}
	return q.postBatch(len(requests), func(i int, s *slot, out *scratch) bool {
		s.id, s.op = requests[i].ID, OpReceive
		return s.hold(requests[i].Segments, out)
	})
}

// postBatch chains count requests and posts them in one call. fill fails if a region is closed.
func (q *workQueue) postBatch(count int, fill func(int, *slot, *scratch) bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.handle == 0:
		return net.ErrClosed
	case count > q.roomLocked():
		return ErrQueueFull
	case count == 0:
		return nil
	}
	for len(q.batch) < count {
		q.batch = append(q.batch, scratch{segments: make([]ibvSGE, q.segments), inline: make([]byte, q.inline)})
	}
	for i := range count {
		index, out := q.take(), &q.batch[i]
		out.request.ibvRecvWR = ibvRecvWR{wrID: uint64(q.serial)<<32 | uint64(index), sgList: addressOf(&out.segments[0])}
		if i+1 < count {
			out.request.next = addressOf(&q.batch[i+1].request)
		}
		if !fill(i, &q.slots[index], out) {
			q.giveBack(i + 1)
			return invalid("request %d names a closed region", i)
		}
	}
	q.refused = 0
	status := q.post.call(q.handle, addressOf(&q.batch[0].request), addressOf(&q.refused))
	if status == 0 {
		return nil
	}
	// If the device names no request, any may have been taken, and all stay held.
	for i := range count {
		if q.refused == addressOf(&q.batch[i].request) {
			q.giveBack(count - i)
		}
	}
	return os.NewSyscallError("ibv_post", unix.Errno(max(status, -status)))
}

func (s *slot) hold(segments []Segment, out *scratch) bool {
	for _, segment := range segments {
		region := segment.Region
		if segment.Length == 0 {
			continue // some devices read a length of 0 as 2 GiB
		}
		if !region.hold() {
			return false
		}
		out.segments[len(s.regions)] = ibvSGE{region.address + uint64(segment.Offset), uint32(segment.Length), region.lkey}
		s.regions = append(s.regions, region)
		s.length += segment.Length
	}
	out.request.numSGE = int32(len(s.regions))
	return true
}

func (s *slot) release() {
	for _, region := range s.regions {
		region.release()
	}
	clear(s.regions)
	*s = slot{regions: s.regions[:0]}
}

func (q *workQueue) take() uint32 {
	index := q.order[q.taken%len(q.order)]
	q.taken++
	q.slots[index].used = true
	return index
}

// giveBack undoes the last count takes.
func (q *workQueue) giveBack(count int) {
	for range count {
		q.taken--
		q.slots[q.order[q.taken%len(q.order)]].release()
	}
}

func (q *workQueue) free(index uint32) {
	q.slots[index].release()
	q.order[q.freed%len(q.order)] = index
	q.freed++
}

// complete frees a slot and describes its request. It reports false if the slot holds none.
func (q *workQueue) complete(index uint32) (Completion, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if int(index) >= len(q.slots) || !q.slots[index].used {
		return Completion{}, false
	}
	for q.sends && q.order[q.freed%len(q.order)] != index {
		q.free(q.order[q.freed%len(q.order)])
	}
	s := q.slots[index]
	q.free(index)
	return Completion{ID: s.id, Op: s.op, Length: s.length}, true
}

func (q *workQueue) room() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.roomLocked()
}

func (q *workQueue) roomLocked() int { return len(q.order) - (q.taken - q.freed) }

// stop ends posting. It comes before the queue is destroyed, and abandon after.
func (q *workQueue) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.handle = 0
}

func (q *workQueue) abandon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.slots {
		q.slots[i].release()
	}
}
