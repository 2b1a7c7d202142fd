package await

import "context"

// A Waker wakes one goroutine from anywhere.
type Waker struct {
	queue queue
	kept  bool
}

// Wait waits for a wake, and uses it up. One goroutine at a time should wait.
func (w *Waker) Wait(ctx context.Context) error {
	w.queue.mutex.Lock()
	defer w.queue.mutex.Unlock()
	if w.queue.closed {
		return ErrClosed
	}
	if !w.kept {
		if err := w.queue.wait(ctx, 0); err != nil {
			return err
		}
	}
	w.kept = false
	return nil
}

// Wake ends the wait, or is kept for the next. All that come before Wait returns count as one.
func (w *Waker) Wake() {
	w.queue.mutex.Lock()
	defer w.queue.mutex.Unlock()
	w.kept = true
	w.queue.release(nil)
}

// Close ends every wait.
func (w *Waker) Close() { w.queue.close() }
