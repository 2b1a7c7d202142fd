package upstream

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var (
	errQueueFull    = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "every server is busy"}
	errQueueTimeout = &message.Refusal{Status: http.StatusServiceUnavailable, Reason: "no server became free in time"}
)

// IsBusy reports whether a request was refused for max_requests, and so may fare better later.
func IsBusy(err error) bool { return errors.Is(err, errQueueFull) || errors.Is(err, errQueueTimeout) }

// A queue holds an upstream's servers to max_requests, and keeps the requests that wait for one. It
// lasts across reloads, as the loads that it reads do, and sends its waiters to the active group.
// An upstream without the limit only ever reads limited.
type queue struct {
	limited atomic.Bool

	mu                sync.Mutex // may be taken under a health's
	group             *Group
	departed          map[Name]*record // servers that left the configuration while busy, in case they return
	line              line
	refused, timedOut uint64
}

// A plea is what a request needs of a server.
type plea struct {
	worker int
	client netip.Addr
	wish   wish
	tried  []*member // of any configuration
	pinned *record   // if set, no other will do
}

// A seat is a request's place in a member's load. The zero seat says that no server is left to try.
type seat struct {
	member *member
	load   *load
}

// A waiter is a plea in the queue. The queue's lock guards it until done closes.
type waiter struct {
	plea
	place
	among   []*member // those that may serve it
	done    chan struct{}
	seat    seat
	refusal error
}

// A waitingRoom is what a request waits in.
type waitingRoom interface {
	// enter returns a context that ends when the client goes, and what to call after the wait.
	enter() (ctx context.Context, leave func())
}

type requestRoom struct{ *message.Request }

func (r requestRoom) enter() (context.Context, func()) { return r.Context(), r.Queue() }

// admit seats a request, waiting if it must. The caller ends the load.
func (q *queue) admit(room waitingRoom, call *Call, wanted wish, tried []*member, pinned *record) (seat, error) {
	found, w, timeout := q.seatOrJoin(&plea{worker: call.Worker, client: call.Client.Addr(), wish: wanted, tried: slices.Clone(tried), pinned: pinned})
	if w == nil {
		return found, nil
	}
	select {
	case <-w.done:
		return w.seat, w.refusal
	default:
	}
	ctx, leave := room.enter()
	defer leave()
	var overdue <-chan time.Time
	if timeout > 0 {
		overdue = time.After(timeout)
	}
	select {
	case <-w.done:
	case <-overdue:
		q.withdraw(w, errQueueTimeout)
	case <-ctx.Done():
		q.withdraw(w, context.Cause(ctx))
	}
	if w.seat.member != nil && ctx.Err() != nil {
		w.seat.member.turnBack(w.seat.load)
		return seat{}, context.Cause(ctx)
	}
	return w.seat, w.refusal
}

// seatOrJoin returns a waiter unless the matter is settled. That may be done already.
func (q *queue) seatOrJoin(p *plea) (seat, *waiter, time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	among := q.group.suiting(make([]*member, 0, usualMembers), p)
	if len(among) == 0 {
		return seat{}, nil, 0
	}
	if q.line.length == 0 {
		if found := q.group.seatAmong(among, p); found.member != nil {
			return found, nil, 0
		}
	}
	w := &waiter{plea: *p, done: make(chan struct{})}
	q.line.join(w)
	q.aim(w)
	q.dispatch()
	q.trim(w)
	return seat{}, w, q.group.waiting.Timeout
}

// suiting returns the members that may serve a request, busy or not. A full server is thus waited for
// ahead of a backup or one that is down, and ahead of any other if the request has a wish.
func (g *Group) suiting(found []*member, p *plea) []*member {
	if p.pinned != nil {
		if i := slices.IndexFunc(g.members, func(m *member) bool { return m.record == p.pinned }); i >= 0 && !p.pinned.drained.Load() {
			found = append(found, g.members[i])
		}
		return found
	}
	return g.suitingWish(found, p.wish, p.tried)
}

func (g *Group) hasRoom(m *member) bool {
	active, _ := m.requests()
	return !m.drained.Load() && (g.maxRequests == 0 || active < int64(g.maxRequests))
}

// seatAmong counts a request in at the balance's choice of those that have room. It spoils the slice.
func (g *Group) seatAmong(among []*member, p *plea) seat {
	if among = slices.DeleteFunc(among, func(m *member) bool { return !g.hasRoom(m) }); len(among) > 0 {
		m := g.chooseAmong(among, p.worker)
		if load := g.admit(m, p.worker); load != nil {
			return seat{m, load}
		}
	}
	return seat{}
}

// aim works out which members w waits for, and ends its wait if there are none. This and the next three
// need the lock.
func (q *queue) aim(w *waiter) {
	for _, m := range w.among {
		m.awaited--
	}
	w.among = q.group.suiting(w.among[:0], &w.plea)
	for _, m := range w.among {
		m.awaited++
	}
	if len(w.among) == 0 {
		q.end(w, nil)
	}
}

// dispatch gives every free place that anybody wants to the first in turn who does.
func (q *queue) dispatch() {
	g := q.group
	isOpen := func(m *member) bool { return m.open }
	for q.line.length > 0 {
		for _, m := range g.members {
			m.open = m.awaited > 0 && g.hasRoom(m)
		}
		if !slices.ContainsFunc(g.members, isOpen) {
			return
		}
		w := q.line.first(func(w *waiter) bool { return slices.ContainsFunc(w.among, isOpen) })
		if w.seat = g.seatAmong(slices.Clone(w.among), &w.plea); w.seat.member != nil {
			q.line.endTurn(w)
			q.end(w, nil)
		}
	}
}

// trim refuses the latest requests of whoever has the most waiting. A newcomer loses a tie.
func (q *queue) trim(newcomer *waiter) {
	for q.line.length > q.group.waiting.Length {
		q.refused++
		q.end(q.line.surplus(newcomer), errQueueFull)
	}
}

func (q *queue) end(w *waiter, refusal error) {
	for _, m := range w.among {
		m.awaited--
	}
	q.line.remove(w)
	w.refusal = refusal
	close(w.done)
}

// withdraw ends a wait, unless it has just ended otherwise.
func (q *queue) withdraw(w *waiter, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.inLine() {
		return
	}
	if errors.Is(cause, errQueueTimeout) {
		q.timedOut++
	}
	q.end(w, cause)
}

// leave ends a request's load, and hands its place on.
func (r *record) leave(load *load) {
	load.ended.Add(1)
	r.queue.handOn()
}

// turnBack is leave for a request that was never sent.
func (r *record) turnBack(load *load) {
	load.begun.Add(-1)
	r.queue.handOn()
}

func (q *queue) handOn() {
	if !q.limited.Load() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatch()
}

// follow puts a configuration's servers and limits in force, for those that wait too.
func (q *queue) follow(g *Group) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.group != g && q.limited.Load() {
		q.noteDepartures(g)
	}
	q.group = g
	q.limited.Store(g.maxRequests > 0)
	q.rearrange()
}

func (q *queue) noteDepartures(next *Group) {
	if q.departed == nil {
		q.departed = map[Name]*record{}
	}
	for _, m := range q.group.members {
		q.departed[m.name] = m.record
	}
	for _, m := range next.members {
		delete(q.departed, m.name)
	}
	maps.DeleteFunc(q.departed, func(_ Name, r *record) bool {
		active, _ := r.requests()
		return active == 0
	})
}

// recall returns the record of a server that left the configuration while busy, or nil.
func (q *queue) recall(name Name) *record {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.departed[name]
}

// reconsider is for when a server has gone out of use, or come back.
func (q *queue) reconsider() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.rearrange()
}

func (q *queue) rearrange() {
	for _, w := range slices.Collect(q.line.inTurn) {
		q.aim(w)
	}
	q.dispatch()
	q.trim(nil)
}

// describe returns nil for an upstream without the limit.
func (q *queue) describe() *report.UpstreamQueue {
	if !q.limited.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return &report.UpstreamQueue{
		MaxRequests: q.group.maxRequests, Length: q.group.waiting.Length,
		Waiting: q.line.length, Refused: q.refused, TimedOut: q.timedOut,
	}
}
