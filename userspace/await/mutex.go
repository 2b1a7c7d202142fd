package await

import "context"

// A Mutex is granted first in, first out.
type Mutex struct {
	queue  queue
	locked bool
}

// Lock waits for the mutex. The caller holds it only if the error is nil.
func (m *Mutex) Lock(ctx context.Context) error {
	m.queue.mutex.Lock()
	defer m.queue.mutex.Unlock()
	switch {
	case m.queue.closed:
		return ErrClosed
	case m.locked:
		return m.queue.wait(ctx, 0)
	}
	m.locked = true
	return nil
}

// Unlock hands the mutex to the longest waiter. Any goroutine may call it; it panics if nobody holds
// the mutex.
func (m *Mutex) Unlock() {
	m.queue.mutex.Lock()
	defer m.queue.mutex.Unlock()
	if !m.locked {
		panic("await: Unlock of an unlocked Mutex")
	}
	m.locked = m.queue.release(nil)
}

// Close ends every wait. The holder may still call Unlock.
func (m *Mutex) Close() { m.queue.close() }
