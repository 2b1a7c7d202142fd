package hub

import (
	"cmp"
	"slices"
)

// queues bounds the messages that have left the history and that subscribers still wait for. Sending
// does not pay for that: each such message is taken to stay, and the truth is looked up only when that
// estimate passes the bound. The hub's lock guards it.
type queues struct {
	atMost   int
	channels []*channel // those that may have any
}

// note is for memory that may stay in the channel's queues.
func (q *queues) note(c *channel, memory int) {
	if memory == 0 || len(c.subscribers) == 0 {
		return
	}
	q.atMost += memory
	if !c.unsettled {
		c.unsettled, q.channels = true, append(q.channels, c)
	}
}

// A straggler is a subscriber that is so much memory behind its channel's history.
type straggler struct {
	*Subscriber
	behind int
}

// trimQueues drops the subscribers that are furthest behind. It leaves a quarter of the bound free, so
// that it seldom runs.
func (h *Hub) trimQueues() {
	var all []straggler
	for _, c := range h.queues.channels {
		c.unsettled = false
		for _, s := range c.subscribers {
			if behind := s.behind(c.oldest.start); behind > 0 {
				all = append(all, straggler{s, behind})
			}
		}
	}
	slices.SortFunc(all, func(a, b straggler) int { return cmp.Compare(a.behind, b.behind) })
	h.queues = queues{}
	kept := map[*channel]int{} // a channel's queues share their messages, so it keeps only the longest
	for _, s := range all {
		if more := s.behind - kept[s.channel]; h.queues.atMost+more <= h.limits.queueBytes/4*3 {
			kept[s.channel] = s.behind
			h.queues.note(s.channel, more)
		} else {
			s.dropIfBehind(s.channel.oldest.start)
		}
	}
}

func (s *Subscriber) behind(history extent) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at == nil {
		return 0
	}
	return int(history.memory - s.at.start.memory)
}

func (s *Subscriber) dropIfBehind(history extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at != nil && s.at.start.memory < history.memory {
		s.drop()
	}
}
