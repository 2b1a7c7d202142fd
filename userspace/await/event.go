package await

import "context"

// An Event stays set until it is cleared.
type Event struct {
	queue queue
	set   bool
}

// Wait waits until the event is set.
func (e *Event) Wait(ctx context.Context) error {
	e.queue.mutex.Lock()
	defer e.queue.mutex.Unlock()
	switch {
	case e.queue.closed:
		return ErrClosed
	case e.set:
		return nil
	}
	return e.queue.wait(ctx, 0)
}

// Set wakes all waiters, even if Clear follows at once.
func (e *Event) Set() {
	e.queue.mutex.Lock()
	defer e.queue.mutex.Unlock()
	e.set = true
	e.queue.releaseAll(nil)
}

// Clear makes later waits block again.
func (e *Event) Clear() {
	e.queue.mutex.Lock()
	defer e.queue.mutex.Unlock()
	e.set = false
}

// Close ends every wait.
func (e *Event) Close() { e.queue.close() }
