// Package await has the waits that Go lacks: a fair mutex, an event, a waker and a strand.
//
// All four follow the same rules. The zero value is ready for use, and must not be copied. A wait that
// can finish at once ignores a cancelled context. One that would block returns the context's error, and
// then owns nothing and has used up no wake. Close ends every wait, present and future, with ErrClosed.
// Waiting allocates only when more goroutines wait at once than ever before.
package await

import (
	"context"
	"errors"
	"sync"
)

// ErrClosed is the result of waiting on something that is closed.
var ErrClosed = errors.New("await: closed")

// A queue is a line of waiters. Its methods but close need the mutex, which also guards the state of
// the type that holds the queue.
type queue struct {
	mutex       sync.Mutex
	first, last *waiter
	spare       *waiter // linked by next
	closed      bool
}

type waiter struct {
	previous, next *waiter
	outcome        chan error // holds one
	queued         bool
	ticket         uint64 // for the queue's holder
}

// wait joins the line, and lets go of the mutex until it is released or ctx ends. A release that comes
// before the cancelled waiter has left the line wins, so none is lost.
func (q *queue) wait(ctx context.Context, ticket uint64) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := q.join(ticket)
	q.mutex.Unlock()
	select {
	case err = <-w.outcome:
		q.mutex.Lock()
	case <-ctx.Done():
		q.mutex.Lock()
		if w.queued {
			q.leave(w)
			err = ctx.Err()
		} else {
			err = <-w.outcome
		}
	}
	w.next, q.spare = q.spare, w
	return err
}

func (q *queue) join(ticket uint64) *waiter {
	w := q.spare
	if w == nil {
		w = &waiter{outcome: make(chan error, 1)}
	}
	q.spare = w.next
	w.previous, w.next, w.queued, w.ticket = q.last, nil, true, ticket
	if q.last == nil {
		q.first = w
	} else {
		q.last.next = w
	}
	q.last = w
	return w
}

func (q *queue) leave(w *waiter) {
	if w.previous == nil {
		q.first = w.next
	} else {
		w.previous.next = w.next
	}
	if w.next == nil {
		q.last = w.previous
	} else {
		w.next.previous = w.previous
	}
	w.queued = false
}

// release ends the first wait, if there is one.
func (q *queue) release(outcome error) bool {
	w := q.first
	if w == nil {
		return false
	}
	q.leave(w)
	w.outcome <- outcome
	return true
}

func (q *queue) releaseAll(outcome error) {
	for q.first != nil {
		q.release(outcome)
	}
}

func (q *queue) close() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closed = true
	q.releaseAll(ErrClosed)
}
