package limit

import (
	"math/bits"
	"time"
)

const (
	// The minute slides in steps, so a refusal counts for at least 50 seconds and never over 60.
	window = time.Minute
	steps  = 6
	step   = window / steps

	secondsOfStep, secondsOfWindow = step / time.Second, window / time.Second

	// grace is the time that a ban gets to take hold. The refusals meanwhile are the same offence.
	grace = 2 * time.Second
)

// A threshold is reached by either of its counts within a minute. A count of zero is never reached.
type threshold struct {
	events  int
	seconds int // separate ones with an event
}

// A slidingWindow counts the refusals of the last minute.
type slidingWindow struct {
	counts      [steps]uint32 // newest first
	seconds     uint64        // a bit for each second that had one, the newest step lowest
	forgottenAt time.Duration // when the newest step leaves the window
	resumeAt    time.Duration
}

// add counts a refusal. If that reaches the threshold it reports true, and starts afresh after the grace.
func (w *slidingWindow) add(now time.Duration, offence threshold) bool {
	if now < w.resumeAt {
		return false
	}
	if end := now.Truncate(step) + window; end > w.forgottenAt {
		passed := min((end-w.forgottenAt)/step, steps)
		copy(w.counts[passed:], w.counts[:])
		clear(w.counts[:passed])
		w.seconds = w.seconds << (passed * secondsOfStep) & (1<<secondsOfWindow - 1)
		w.forgottenAt = end
	}
	w.counts[0]++
	w.seconds |= 1 << (max(now, 0) % step / time.Second)

	if !w.reaches(offence) {
		return false
	}
	w.counts, w.seconds, w.resumeAt = [steps]uint32{}, 0, now+grace
	return true
}

func (w *slidingWindow) reaches(offence threshold) bool {
	events := 0
	for _, count := range w.counts {
		events += int(count)
	}
	return offence.events > 0 && events >= offence.events ||
		offence.seconds > 0 && bits.OnesCount64(w.seconds) >= offence.seconds
}
