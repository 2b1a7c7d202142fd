package upstream

import (
	"container/heap"
	"container/list"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

// A line orders waiters so that clients take turns, each with its oldest. The zero value is empty.
type line struct {
	length   int
	backlogs map[netip.Prefix]*backlog
	turns    list.List // of backlogs, the next first
	largest  bySize
}

// A backlog is one client's waiters. It exists only while there are some.
type backlog struct {
	source  netip.Prefix
	waiters list.List // the oldest first
	turn    *list.Element
	rank    int // its index in largest
}

// A place is where a waiter stands. It is zero once that has left.
type place struct {
	backlog *backlog
	element *list.Element
}

func (p *place) inLine() bool { return p.backlog != nil }

func (l *line) join(w *waiter) {
	source := banset.Source(w.client)
	b := l.backlogs[source]
	if b == nil {
		if l.backlogs == nil {
			l.backlogs = map[netip.Prefix]*backlog{}
		}
		b = &backlog{source: source}
		l.backlogs[source], b.turn = b, l.turns.PushBack(b)
		heap.Push(&l.largest, b)
	}
	w.place = place{b, b.waiters.PushBack(w)}
	l.length++
	heap.Fix(&l.largest, b.rank)
}

func (l *line) remove(w *waiter) {
	b := w.backlog
	b.waiters.Remove(w.element)
	w.place = place{}
	l.length--
	if b.waiters.Len() > 0 {
		heap.Fix(&l.largest, b.rank)
		return
	}
	heap.Remove(&l.largest, b.rank)
	l.turns.Remove(b.turn)
	delete(l.backlogs, b.source)
}

// inTurn yields the waiters client by client. The line must not change meanwhile.
func (l *line) inTurn(yield func(*waiter) bool) {
	for turn := l.turns.Front(); turn != nil; turn = turn.Next() {
		for e := turn.Value.(*backlog).waiters.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*waiter)) {
				return
			}
		}
	}
}

// first returns the first in turn that suits, or nil. Those that it passes keep their places.
func (l *line) first(suits func(*waiter) bool) *waiter {
	for w := range l.inTurn {
		if suits(w) {
			return w
		}
	}
	return nil
}

// endTurn sends w's client to the back.
func (l *line) endTurn(w *waiter) { l.turns.MoveToBack(w.backlog.turn) }

// surplus returns the latest waiter of the client that has the most. The newcomer may be nil, and loses a tie.
func (l *line) surplus(newcomer *waiter) *waiter {
	most := &l.largest[0].waiters
	if newcomer != nil && newcomer.inLine() && newcomer.backlog.waiters.Len() == most.Len() {
		return newcomer
	}
	return most.Back().Value.(*waiter)
}

// bySize is a heap, with the largest on top.
type bySize []*backlog

func (h bySize) Len() int           { return len(h) }
func (h bySize) Less(i, j int) bool { return h[i].waiters.Len() > h[j].waiters.Len() }

func (h bySize) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].rank, h[j].rank = i, j
}

func (h *bySize) Push(b any) {
	b.(*backlog).rank = len(*h)
	*h = append(*h, b.(*backlog))
}

func (h *bySize) Pop() any {
	last := len(*h) - 1
	b := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return b
}
