package hub

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
)

// A Holder is told how much more memory a subscriber's queue keeps, or how much less. A request is one.
type Holder interface{ Hold(bytes int) }

// A Subscriber is one connection's place in a channel. It has no goroutine of its own.
type Subscriber struct {
	mu       sync.Mutex
	at       *link // the next to send; nil once the subscription has ended
	busy     bool  // somebody is sending, or Start is still to come
	send     func(*Message) error
	sending  sync.WaitGroup
	panicked string
	holder   Holder
	held     int // what holder has been told

	joined  extent // what came before is a replay, and is not held against the subscriber
	context context.Context
	cancel  context.CancelCauseFunc
	hub     *Hub
	channel *channel
	index   int // in channel.subscribers, under the hub's lock
}

func newSubscriber(ctx context.Context, h *Hub, c *channel, at *link, holder Holder) *Subscriber {
	s := &Subscriber{hub: h, channel: c, at: at, joined: c.end.start, busy: true, holder: holder}
	s.context, s.cancel = context.WithCancelCause(ctx)
	return s
}

// Context ends with the subscription. Its cause is then ErrSlow, ErrClosed, a failure to send, or the
// parent's.
func (s *Subscriber) Context() context.Context { return s.context }

// Start has send called for each message, in order and one at a time, on other goroutines.
func (s *Subscriber) Start(send func(*Message) error) {
	s.send = send
	s.sending.Add(1)
	go s.catchUp()
}

// Leave returns once send is not running and never will. If send has panicked, so does Leave: the
// caller's goroutine is the one on which a panic ends only this connection.
func (s *Subscriber) Leave() {
	s.end(nil)
	s.hub.unsubscribe(s)
	if s.sending.Wait(); s.panicked != "" {
		panic(s.panicked)
	}
}

func (s *Subscriber) end(cause error) {
	s.mu.Lock()
	s.at = nil
	s.hold(0)
	s.mu.Unlock()
	s.cancel(cause)
}

// hold and drop need the lock.
func (s *Subscriber) hold(bytes int) {
	if bytes != s.held {
		s.holder.Hold(bytes - s.held)
		s.held = bytes
	}
}

func (s *Subscriber) drop() {
	s.at = nil
	s.hold(0)
	s.hub.counters.Dropped.Add(1)
	s.cancel(ErrSlow)
}

// claim reports whether the caller must call catchUp. If another is at it, that one will send the new
// message too, unless the subscriber is now too far from the channel's end.
func (s *Subscriber) claim(end extent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.at == nil:
	case !s.busy:
		s.busy = true
		s.sending.Add(1)
		return true
	case end.messages-max(s.at.start.messages, s.joined.messages) > s.hub.limits.queue.messages,
		end.bytes-max(s.at.start.bytes, s.joined.bytes) > s.hub.limits.queue.bytes:
		s.drop()
	default: // rounds may come out of order
		s.hold(max(s.held, int(end.memory-max(s.at.start.memory, s.joined.memory))))
	}
	return false
}

func (s *Subscriber) catchUp() {
	defer s.sending.Done()
	defer func() {
		if value := recover(); value != nil {
			s.panicked = fmt.Sprintf("%v\n%s", value, debug.Stack())
			s.end(nil)
		}
	}()
	for m := s.next(); m != nil; m = s.next() {
		if err := s.send(m); err != nil {
			s.end(err)
		}
	}
}

// next gives up the claim when there is nothing to send.
func (s *Subscriber) next() *Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := s.at; at != nil {
		if following := at.next.Load(); following != nil {
			s.at = following
			if at.start.messages >= s.joined.messages {
				s.hold(max(s.held-at.message.memory, 0))
			}
			return at.message
		}
	}
	s.busy = false
	return nil
}
