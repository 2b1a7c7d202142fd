package rdma

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/rdma/internal/rsocket"
	"github.com/cutwater/cutwater/rdma/verbs"
)

const pollBatch = 32

// blankReceives have no buffers: every message is a write, and takes one only for its immediate data.
var blankReceives [rsocket.ReceiveDepth]verbs.Receive

// A deviceLink is a link on an RDMA device. It has a protection domain to itself, so its peer can
// reach no other connection's memory.
type deviceLink struct {
	endpoint *verbs.Endpoint
	domain   *verbs.Domain
	queue    *verbs.CompletionQueue
	pair     *verbs.QueuePair
	outbound *verbs.Region
	memory   rsocket.Memory

	alive context.Context // its cause is why the link broke
	end   context.CancelCauseFunc

	// Space for post.
	sends    [rsocket.MaxBatch]verbs.Send
	segments [rsocket.MaxBatch]verbs.Segment

	// Space for wait.
	polled      [pollBatch]verbs.Completion
	completions [pollBatch]completion
}

// newDeviceLink makes an endpoint ready to connect or accept. Whatever the outcome, the link owns the
// endpoint and must be closed.
func newDeviceLink(endpoint *verbs.Endpoint) (l *deviceLink, err error) {
	l = &deviceLink{endpoint: endpoint}
	l.alive, l.end = context.WithCancelCause(context.Background())
	if l.domain, err = endpoint.NewDomain(); err != nil {
		return l, err
	}
	if l.outbound, err = l.domain.Allocate(rsocket.MemorySize, verbs.LocalOnly); err != nil {
		return l, err
	}
	inbound, err := l.domain.Allocate(rsocket.MemorySize, verbs.RemoteWrite)
	if err != nil {
		return l, err
	}
	remote := inbound.Remote()
	l.memory = rsocket.Memory{Outbound: l.outbound.Bytes(), Inbound: inbound.Bytes(), Address: remote.Address, Key: remote.Key}
	if l.queue, err = l.domain.NewCompletionQueue(rsocket.SendDepth + rsocket.ReceiveDepth); err != nil {
		return l, err
	}
	l.pair, err = l.domain.NewQueuePair(endpoint, verbs.QueuePairConfig{
		SendCompletions: l.queue, SendDepth: rsocket.SendDepth, ReceiveDepth: rsocket.ReceiveDepth,
	})
	if err != nil {
		return l, err
	}
	return l, l.pair.PostReceive(blankReceives[:]...)
}

// start makes a connection of the established link.
func (l *deviceLink) start(peer rsocket.Hello) *Conn {
	go func() { l.end(l.endpoint.Wait(l.alive)) }()
	session := rsocket.NewSession(l.memory, peer)
	return newConn(l.alive, l, session, unmap(l.endpoint.LocalAddr()), unmap(l.endpoint.RemoteAddr()))
}

func unmap(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func (l *deviceLink) post(batch []rsocket.Write) {
	if l.alive.Err() != nil {
		return
	}
	for index, write := range batch {
		send := verbs.Send{
			Op:         verbs.OpWriteImmediate,
			Immediate:  write.Immediate,
			Remote:     verbs.Remote{Address: write.Address, Key: write.Key, Length: write.Length},
			Unsignaled: index < len(batch)-1,
		}
		if write.Probe {
			send.Op = verbs.OpWrite
		}
		if write.Length > 0 {
			l.segments[index] = l.outbound.Segment(write.Offset, write.Length)
			send.Segments = l.segments[index : index+1]
		}
		l.sends[index] = send
	}
	if err := l.pair.PostSend(l.sends[:len(batch)]...); err != nil {
		l.end(err)
	}
}

func (l *deviceLink) wait(ctx context.Context) ([]completion, error) {
	count, err := l.queue.Wait(ctx, l.polled[:])
	if err != nil {
		// The event of a disconnection can overtake the last data, which is in the queue by now.
		if count, _ = l.queue.Poll(l.polled[:]); count == 0 {
			l.end(err)
			return nil, context.Cause(l.alive)
		}
	}
	completions, receives := l.completions[:0], 0
	for _, polled := range l.polled[:count] {
		switch {
		case polled.Status != verbs.StatusSuccess:
			l.end(l.explain(polled.Status))
		case polled.Op == verbs.OpReceive:
			return completions, fmt.Errorf("%w: it used a send", rsocket.ErrProtocol)
		case polled.Op == verbs.OpReceiveWrite:
			completions = append(completions, completion{immediate: polled.Immediate, length: uint32(polled.Length)})
			receives++
		default:
			completions = append(completions, completion{acknowledgement: true})
		}
	}
	if receives > 0 && l.alive.Err() == nil {
		if err := l.pair.PostReceive(blankReceives[:receives]...); err != nil {
			l.end(err)
		}
	}
	return completions, nil
}

// explain gives the reason for a failed request. One that was flushed failed for another's.
func (l *deviceLink) explain(status verbs.Status) error {
	if status != verbs.StatusFlushed {
		return status
	}
	if err := l.pair.Err(); err != nil {
		return err
	}
	return verbs.ErrDisconnected
}

func (l *deviceLink) close() error {
	l.end(nil)
	err := l.endpoint.Close()
	if l.domain != nil {
		err = errors.Join(err, l.domain.Close())
	}
	return err
}
