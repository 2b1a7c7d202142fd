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

// A tally counts the refusals of the last minute.
type tally struct {
	counts      [steps]uint32 // newest first
	seconds     uint64        // a bit for each second that had one, the newest step lowest
	forgottenAt time.Duration // when the newest step leaves the window
	resumeAt    time.Duration
}

// add counts a refusal. If that reaches the threshold it reports true, and starts afresh after the grace.
func (t *tally) add(now time.Duration, offence threshold) bool {
	if now < t.resumeAt {
		return false
	}
	if end := now.Truncate(step) + window; end > t.forgottenAt {
		passed := min((end-t.forgottenAt)/step, steps)
		copy(t.counts[passed:], t.counts[:])
		clear(t.counts[:passed])
		t.seconds = t.seconds << (passed * secondsOfStep) & (1<<secondsOfWindow - 1)
		t.forgottenAt = end
	}
	t.counts[0]++
	t.seconds |= 1 << (max(now, 0) % step / time.Second)

	if !t.reaches(offence) {
		return false
	}
	t.counts, t.seconds, t.resumeAt = [steps]uint32{}, 0, now+grace
	return true
}

func (t *tally) reaches(offence threshold) bool {
	events := 0
	for _, count := range t.counts {
		events += int(count)
	}
	return offence.events > 0 && events >= offence.events ||
		offence.seconds > 0 && bits.OnesCount64(t.seconds) >= offence.seconds
}
