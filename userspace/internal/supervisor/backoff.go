package supervisor

import "time"

const (
	firstRestartDelay = 20 * time.Millisecond
	maxRestartDelay   = 2 * time.Second
	// An engine that ran for stableAfter was not crashing in a loop.
	stableAfter = time.Second
)

// A backoff spaces out restarts that follow each other closely. The first is at once.
type backoff struct {
	delay   time.Duration
	started time.Time
}

func (b *backoff) next(now time.Time) time.Duration {
	if now.Sub(b.started) >= stableAfter {
		b.delay = 0
	} else {
		b.delay = min(max(2*b.delay, firstRestartDelay), maxRestartDelay)
	}
	b.started = now.Add(b.delay)
	return b.delay
}
