package await

import "context"

// A Strand runs functions one at a time, in the order posted. It owns a goroutine only while it has
// some to run. Posters bound its backlog, with Wait.
type Strand struct {
	queue            queue
	backlog, batch   []func() // batch belongs to the goroutine
	posted, finished uint64
	run              func() // s.drain, kept so that starting it allocates nothing
	running          bool
}

// Post queues task and returns; task never runs inside the call. It fails only with ErrClosed.
func (s *Strand) Post(task func()) error {
	s.queue.mutex.Lock()
	defer s.queue.mutex.Unlock()
	if s.queue.closed {
		return ErrClosed
	}
	s.backlog = append(s.backlog, task)
	s.posted++
	if s.run == nil {
		s.run = s.drain
	}
	if !s.running {
		s.running = true
		go s.run()
	}
	return nil
}

// Wait waits until all that was posted before it has run. A task must not call it.
func (s *Strand) Wait(ctx context.Context) error {
	s.queue.mutex.Lock()
	defer s.queue.mutex.Unlock()
	switch {
	case s.queue.closed:
		return ErrClosed
	case s.finished == s.posted:
		return nil
	}
	return s.queue.wait(ctx, s.posted)
}

// Close ends every wait, and drops the tasks that have not started.
func (s *Strand) Close() { s.queue.close() }

func (s *Strand) drain() {
	s.queue.mutex.Lock()
	for len(s.backlog) > 0 {
		s.batch, s.backlog = s.backlog, s.batch[:0]
		for _, task := range s.batch {
			if s.queue.closed {
				break
			}
			s.queue.mutex.Unlock()
			task()
			s.queue.mutex.Lock()
			s.finished++
			for s.queue.first != nil && s.queue.first.ticket <= s.finished {
				s.queue.release(nil)
			}
		}
		clear(s.batch)
	}
	s.running = false
	s.queue.mutex.Unlock()
}
