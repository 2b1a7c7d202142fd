package limit

import "time"

const (
	// The minute slides in steps, so a refusal counts for at least 50 seconds and never over 60.
	window = time.Minute
	steps  = 6
	step   = window / steps

	// grace is the time that a ban gets to take hold. The refusals meanwhile are the same offence.
	grace = 2 * time.Second
)

// A tally counts the refusals of the last minute.
type tally struct {
	counts      [steps]uint32 // newest first
	forgottenAt time.Duration // when the newest step leaves the window
	resumeAt    time.Duration
}

// add counts a refusal. If that makes threshold it reports true, and starts afresh after the grace.
func (t *tally) add(now time.Duration, threshold int) bool {
	if now < t.resumeAt {
		return false
	}
	if end := now.Truncate(step) + window; end > t.forgottenAt {
		passed := min((end-t.forgottenAt)/step, steps)
		copy(t.counts[passed:], t.counts[:])
		clear(t.counts[:passed])
		t.forgottenAt = end
	}
	t.counts[0]++

	total := 0
	for _, count := range t.counts {
		total += int(count)
	}
	if total < threshold {
		return false
	}
	t.counts, t.resumeAt = [steps]uint32{}, now+grace
	return true
}
