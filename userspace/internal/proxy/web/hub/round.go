package hub

import "sync"

// A round visits each of a channel's subscribers after a publish.
//
// Waking a goroutine for each would cost a good part of what the send does. So one courier sends to
// many in turn, but starts another first. That one gets a CPU when there is one to spare or when a send
// waits, and does the same. A slow connection thus holds up one courier, and no other subscriber.
type round struct {
	end     extent // of the channel, with the new message
	visited sync.WaitGroup

	mu      sync.Mutex
	waiting []*Subscriber
}

// run returns once a courier has turned to the last subscriber.
func (r *round) run() {
	if len(r.waiting) > 0 {
		r.visited.Add(1)
		go r.courier()
		r.visited.Wait()
	}
}

func (r *round) courier() {
	s := r.take()
	if s != nil {
		go r.courier()
	}
	for ; s != nil; s = r.take() {
		if s.claim(r.end) {
			s.catchUp()
		}
	}
}

func (r *round) take() *Subscriber {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return nil
	}
	s := r.waiting[0]
	if r.waiting = r.waiting[1:]; len(r.waiting) == 0 {
		r.waiting = nil // or a courier that is held up would keep the slice
		r.visited.Done()
	}
	return s
}
