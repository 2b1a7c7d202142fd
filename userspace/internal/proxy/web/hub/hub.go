// Package hub passes published messages on to the subscribers of a channel.
//
// A message is encoded once and linked to the end of its channel's chain. The history is a place in
// that chain, and so is each subscriber's queue. A round then visits the subscribers, and sends each
// what lies after its place.
package hub

import (
	"container/list"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// NoReplay is the id after which no history has anything.
	NoReplay = math.MaxUint64
	// maxMemory bounds all history, and likewise all queues, however much memory there is.
	maxMemory = 256 << 20
)

var (
	// ErrClosed refuses a publish and ends each subscription, once the hub is closed.
	ErrClosed = errors.New("the hub is restarting")
	// ErrFull refuses the first subscriber of a channel.
	ErrFull = errors.New("too many channels have subscribers")
	// ErrSlow ends a subscription that has fallen too far behind.
	ErrSlow = errors.New("the subscriber is too slow")
)

// A Key names a channel. Equal paths in different spaces are different channels.
type Key struct{ Space, Path string }

// limits are those of the whole hub.
type limits struct {
	audiences    int    // channels with subscribers
	historyBytes int    // of memory, in all channels
	queueBytes   int    // of memory that only queues keep, in all channels
	queue        extent // how far a subscriber may be behind
}

// A Hub holds channels. Any goroutine may use it.
type Hub struct {
	limits   limits
	counters report.HubCounters[report.Live]

	mu           sync.Mutex
	closed       bool
	channels     map[Key]*channel // those with subscribers or history
	histories    list.List        // the channels with history, the one longest without a publish first
	historyBytes int
	queues       queues
	audiences    int
	subscribers  int
	lastID       uint64
}

// New returns an empty hub, in which at most so many channels may have subscribers.
func New(audiences int) *Hub {
	return &Hub{
		limits:   limits{audiences: audiences, historyBytes: maxMemory, queueBytes: maxMemory, queue: extent{messages: 4096, bytes: 8 << 20}},
		channels: map[Key]*channel{},
	}
}

// FitTo keeps the history within a quarter of so many bytes of memory, and the queues within an eighth.
func (h *Hub) FitTo(memory int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limits.historyBytes, h.limits.queueBytes = min(memory/4, maxMemory), min(memory/8, maxMemory)
	h.trim()
}

// Publish adds a message to a channel, which then keeps its last few, and returns the message's id.
// It fails with sse.ErrInvalidEvent or ErrClosed. It waits until each subscriber has been visited, so
// that a publisher cannot outrun the hub itself, but never for a subscriber's connection.
func (h *Hub) Publish(key Key, history int, eventType string, text []byte) (id uint64, err error) {
	message, err := newMessage(eventType, text)
	if err != nil {
		return 0, err
	}
	visits, err := h.add(key, history, message)
	if err != nil {
		return 0, err
	}
	visits.run()
	return message.id, nil
}

func (h *Hub) add(key Key, history int, message *Message) (*round, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	// Ids follow the clock, so that one from an earlier process still means "before these".
	h.lastID = max(h.lastID+1, uint64(max(time.Now().UnixMicro(), 0)))
	h.counters.Published.Add(1)
	message.id = h.lastID

	c := h.channel(key)
	c.end = c.end.fill(message)
	h.remember(c, message, history)
	return &round{waiting: c.audience(), end: c.end.start}, nil
}

// Subscribe joins a channel, with the history's messages after an id in the queue. Nothing is sent
// until Start, and the caller must call Leave. On a closed hub the subscription has ended already.
func (h *Hub) Subscribe(ctx context.Context, key Key, after uint64, holder Holder) (*Subscriber, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channel(key)
	if len(c.subscribers) == 0 {
		if h.audiences >= h.limits.audiences {
			h.forgetIfUnused(c)
			return nil, ErrFull
		}
		h.audiences++
	}
	s := newSubscriber(ctx, h, c, c.after(after), holder)
	c.join(s)
	h.subscribers++
	if h.closed {
		s.end(ErrClosed)
	}
	return s, nil
}

func (h *Hub) unsubscribe(s *Subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers--
	if s.channel.part(s); len(s.channel.subscribers) == 0 {
		h.audiences--
		h.forgetIfUnused(s.channel)
	}
}

// Close ends every subscription, present and future, and refuses publishes. It does not wait.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, c := range h.channels {
		for _, s := range c.subscribers {
			s.end(ErrClosed)
		}
	}
}

// Stats returns the counters.
func (h *Hub) Stats() report.HubStats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := report.HubStats{Channels: uint64(len(h.channels)), Subscribers: uint64(h.subscribers), HistoryBytes: uint64(h.historyBytes)}
	report.Collect(&stats, &h.counters)
	return stats
}
