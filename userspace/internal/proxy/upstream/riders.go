package upstream

import (
	"container/list"
	"context"
	"errors"
	"fmt"
)

// errRode marks the failure of a request that made no attempt of its own.
var errRode = errors.New("waiting for a connection")

// A rider is a request that waits for a stream while others open connections. Its pool's lock guards
// it until done closes.
type rider struct {
	done     chan struct{}
	exchange *exchange
	err      error
}

// takeOrOpen calls open unless the connections that are being opened will have room. It then waits,
// and returns neither an exchange nor an error if the caller should look again.
func (p *sharedPool) takeOrOpen(ctx context.Context, open func() (*exchange, error)) (x *exchange, err error) {
	p.mu.Lock()
	if x := p.reserve(); x != nil {
		p.mu.Unlock()
		return x, nil
	}
	if p.willSeat(p.riders.Len() + 1) {
		r := &rider{done: make(chan struct{})}
		place := p.riders.PushBack(r)
		p.mu.Unlock()
		return p.ride(ctx, r, place)
	}
	p.openings++
	p.mu.Unlock()
	defer func() { p.conclude(ctx, err) }()
	return open()
}

// willSeat reports whether the openings will have streams for so many, beside their openers. Only a
// connection tells how many it takes, or that it speaks HTTP/2 at all, so all wait for the first.
func (p *sharedPool) willSeat(riders int) bool {
	if p.streams == 0 {
		return riders == 0 || p.openings > 0
	}
	return riders <= p.openings*(p.streams-1)
}

func (p *sharedPool) ride(ctx context.Context, r *rider, place *list.Element) (*exchange, error) {
	select {
	case <-r.done:
		return r.exchange, r.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.riders.Remove(place); r.exchange != nil { // its stream is reserved, and must be used
		return r.exchange, nil
	}
	return nil, fmt.Errorf("%w: %w", errRode, ctx.Err())
}

// conclude ends an opening. The riders that are left with no prospect share its failure, or look again.
func (p *sharedPool) conclude(ctx context.Context, err error) {
	if errors.Is(ctx.Err(), context.Canceled) { // one client's leaving must not fail the others
		err = nil
	} else if err != nil {
		err = fmt.Errorf("%w: %w", errRode, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.openings--
	p.seatRiders()
	for !p.willSeat(p.riders.Len()) {
		p.dismissRider(nil, err)
	}
}

// seatRiders hands out the free streams. It needs the lock.
func (p *sharedPool) seatRiders() {
	for p.riders.Len() > 0 {
		x := p.reserve()
		if x == nil {
			return
		}
		p.dismissRider(x, nil)
	}
}

func (p *sharedPool) dismissRider(x *exchange, err error) {
	r := p.riders.Remove(p.riders.Front()).(*rider)
	r.exchange, r.err = x, err
	close(r.done)
}
