package verbs

import (
	"cmp"
	"errors"
	"unsafe"
)

// maxInline is above what any device takes.
const maxInline = 4096

// QueuePairConfig sizes a queue pair. The queues that it names must be in the same domain.
type QueuePairConfig struct {
	SendCompletions    *CompletionQueue
	ReceiveCompletions *CompletionQueue // SendCompletions if nil

	SendDepth    int // requests in flight
	ReceiveDepth int // 0 with Shared
	MaxSegments  int // in one request; 1 if 0
	MaxInline    int // bytes; the device may refuse more than a few dozen

	Shared *SharedReceiveQueue // takes the place of the pair's own receive queue
}

// QueuePair is the send and the receive queue of one reliable connection.
type QueuePair struct {
	domain   *Domain
	endpoint *Endpoint
	config   QueuePairConfig
	handle   uintptr
	number   uint32
	sends    *workQueue
	receives *workQueue // the shared queue's, if there is one
	fault    fault
}

// NewQueuePair makes the queue pair of an endpoint on the domain's device. An endpoint has only one.
func (d *Domain) NewQueuePair(endpoint *Endpoint, config QueuePairConfig) (*QueuePair, error) {
	config.ReceiveCompletions = cmp.Or(config.ReceiveCompletions, config.SendCompletions)
	config.MaxSegments = cmp.Or(config.MaxSegments, 1)
	return add(d, stagePairs, func() (*QueuePair, error) {
		if err := d.checkPair(config); err != nil {
			return nil, err
		}
		p := &QueuePair{domain: d, endpoint: endpoint, config: config}
		if err := endpoint.withID(p.create); err != nil {
			return nil, err
		}
		p.attach()
		return p, nil
	})
}

func (d *Domain) checkPair(c QueuePairConfig) error {
	if !d.owns(stageCompletionQueues, c.SendCompletions) || !d.owns(stageCompletionQueues, c.ReceiveCompletions) {
		return invalid("a queue pair needs open completion queues of its own domain")
	}
	receives := checkRange("ReceiveDepth", c.ReceiveDepth, 1, d.device.MaxQueueDepth)
	if c.Shared != nil {
		if !d.owns(stageSharedQueues, c.Shared) {
			return invalid("the shared receive queue is closed or in another domain")
		}
		receives = checkRange("ReceiveDepth with a shared queue", c.ReceiveDepth, 0, 0)
	}
	return errors.Join(receives,
		checkRange("SendDepth", c.SendDepth, 1, d.device.MaxQueueDepth),
		checkRange("MaxSegments", c.MaxSegments, 1, d.device.MaxSegments),
		checkRange("MaxInline", c.MaxInline, 0, maxInline))
}

// create runs with the endpoint's lock.
func (p *QueuePair) create(id uintptr) error {
	if p.endpoint.pair != nil || at[rdmaCMID](id).verbs != p.domain.device.handle {
		return invalid("the endpoint has had a queue pair, or is on another device")
	}
	c := p.config
	attributes := ibvQPInitAttr{
		qpType: ibvQPTypeRC, sendCQ: c.SendCompletions.handle, recvCQ: c.ReceiveCompletions.handle,
		maxSendWR: uint32(c.SendDepth), maxRecvWR: uint32(c.ReceiveDepth),
		maxSendSGE: uint32(c.MaxSegments), maxRecvSGE: uint32(c.MaxSegments), maxInlineData: uint32(c.MaxInline),
	}
	if c.Shared != nil {
		attributes.srq, attributes.maxRecvSGE = c.Shared.handle, 0
	}
	if err := rdmaCreateQP.do(id, p.domain.handle, uintptr(unsafe.Pointer(&attributes))); err != nil {
		return err
	}
	p.handle = at[rdmaCMID](id).qp
	p.number = at[ibvQP](p.handle).qpNum
	p.endpoint.pair = p
	return nil
}

func (p *QueuePair) attach() {
	c, device := p.config, p.domain.device
	p.sends = newWorkQueue(p.handle, device.context().postSend, c.SendDepth, limits{p.domain, c.MaxSegments, c.MaxInline}, true)
	if c.Shared != nil {
		p.receives = c.Shared.receives
		c.Shared.pairs++
	} else {
		p.receives = newWorkQueue(p.handle, device.context().postRecv, c.ReceiveDepth, limits{p.domain, c.MaxSegments, 0}, false)
	}
	c.SendCompletions.attach(p.sends)
	c.SendCompletions.pairs++
	c.ReceiveCompletions.attach(p.receives)
	c.ReceiveCompletions.pairs++
	device.watchers.Store(p.handle, p.fault.set)
}

// Number tells the pair's completions from others' in the same completion queue.
func (p *QueuePair) Number() uint32 { return p.number }

// PostSend posts a batch in one call to the device, without waiting. It allocates only for its longest batch yet.
// With [ErrInvalid] or [ErrQueueFull] nothing was posted. The requests may be reused
// at once; the memory that their segments name, only after completion.
func (p *QueuePair) PostSend(requests ...Send) error { return p.sends.postSends(requests) }

// PostReceive is PostSend for receives. With a shared receive queue, it posts there.
func (p *QueuePair) PostReceive(requests ...Receive) error { return p.receives.postReceives(requests) }

// SendRoom returns how many more requests the send queue takes. Polling completions makes room.
func (p *QueuePair) SendRoom() int { return p.sends.room() }

// Err returns the failure that the device has reported outside any request,
// such as the peer's reaching beyond a region, or nil.
func (p *QueuePair) Err() error { return p.fault.get() }

// Close disconnects and destroys the pair. Its requests give no more completions, and let go of their regions.
func (p *QueuePair) Close() error { return p.domain.remove(stagePairs, p) }

func (p *QueuePair) destroy() error {
	c := p.config
	p.sends.stop()
	if c.Shared == nil {
		p.receives.stop()
	}
	p.domain.device.watchers.Delete(p.handle)
	err := p.endpoint.withID(func(id uintptr) error {
		_ = rdmaDisconnect.do(id) // fails if there never was a connection
		// Unlike rdma_destroy_qp, this says whether the device has let go of the memory.
		if err := destroyed(ibvDestroyQP.do(p.handle)); err != nil {
			return err
		}
		at[rdmaCMID](id).qp = 0
		return nil
	})
	if err != nil {
		return err
	}
	p.sends.abandon()
	c.SendCompletions.detach(p.sends)
	c.SendCompletions.pairs--
	c.ReceiveCompletions.pairs--
	if c.Shared != nil {
		c.Shared.pairs--
	} else {
		p.receives.abandon()
		c.ReceiveCompletions.detach(p.receives)
	}
	return nil
}
