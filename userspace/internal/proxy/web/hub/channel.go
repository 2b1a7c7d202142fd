package hub

import (
	"container/list"
	"slices"
)

// A channel is guarded by the hub's lock, as is everything in this file.
type channel struct {
	key         Key
	oldest, end *link         // the history lies between them
	place       *list.Element // in Hub.histories; nil with no history
	subscribers []*Subscriber
	snapshot    []*Subscriber // a copy that rounds share; nil when it is out of date
	unsettled   bool          // it is among Hub.queues.channels
}

// channel makes one that is missing, which the caller must put to use or forget.
func (h *Hub) channel(key Key) *channel {
	c := h.channels[key]
	if c == nil {
		first := new(link)
		c = &channel{key: key, oldest: first, end: first}
		h.channels[key] = c
	}
	return c
}

func (h *Hub) forgetIfUnused(c *channel) {
	if c.place == nil && len(c.subscribers) == 0 {
		delete(h.channels, c.key)
	}
}

// remember accounts for the channel's newest message, and then applies the bounds.
func (h *Hub) remember(c *channel, newest *Message, history int) {
	if c.place == nil {
		c.place = h.histories.PushBack(c)
	} else {
		h.histories.MoveToBack(c.place)
	}
	h.historyBytes += c.cost(newest)
	for c.end.start.messages-c.oldest.start.messages > int64(history) {
		h.forgetOldest(c)
	}
	h.trim()
}

// trim applies the bounds on all channels together.
func (h *Hub) trim() {
	for h.historyBytes > h.limits.historyBytes {
		h.forgetOldest(h.histories.Front().Value.(*channel))
	}
	if h.queues.atMost > h.limits.queueBytes {
		h.trimQueues()
	}
}

func (h *Hub) forgetOldest(c *channel) {
	h.historyBytes -= c.cost(c.oldest.message)
	h.queues.note(c, c.oldest.message.memory)
	if c.oldest = c.oldest.next.Load(); c.oldest == c.end {
		h.histories.Remove(c.place)
		c.place = nil
		h.forgetIfUnused(c)
	}
}

// cost includes the channel itself, so the bound on history also bounds the channels that have some.
func (c *channel) cost(m *Message) int { return m.memory + len(c.key.Path) }

// after returns the place of the first message in the history with a greater id.
func (c *channel) after(id uint64) *link {
	if id == NoReplay {
		return c.end
	}
	at := c.oldest
	for at != c.end && at.message.id <= id {
		at = at.next.Load()
	}
	return at
}

func (c *channel) join(s *Subscriber) {
	s.index = len(c.subscribers)
	c.subscribers, c.snapshot = append(c.subscribers, s), nil
}

func (c *channel) part(s *Subscriber) {
	last := len(c.subscribers) - 1
	moved := c.subscribers[last]
	c.subscribers[s.index], moved.index = moved, s.index
	c.subscribers, c.snapshot = slices.Delete(c.subscribers, last, last+1), nil
}

// audience returns the subscribers in a slice that never changes.
func (c *channel) audience() []*Subscriber {
	if c.snapshot == nil {
		c.snapshot = slices.Clone(c.subscribers)
	}
	return c.snapshot
}
