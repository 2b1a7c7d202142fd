// Package clock reads the monotonic clock alone, which is cheaper than time.Now.
package clock

import "time"

var epoch = time.Now()

// An Instant is a reading of the monotonic clock, in nanoseconds. Unlike a time.Time, it fits an atomic integer.
type Instant int64

// Now returns the present instant.
func Now() Instant { return Instant(time.Since(epoch)) }

// At returns the instant of t.
func At(t time.Time) Instant { return Instant(t.Sub(epoch)) }

// Time suits deadlines and comparisons. It is not for display, since it misses steps of the wall clock.
func (i Instant) Time() time.Time { return epoch.Add(time.Duration(i)) }

// Deadline returns when a timeout that starts at i ends. Zero means none, for both.
func (i Instant) Deadline(timeout time.Duration) time.Time {
	if timeout == 0 {
		return time.Time{}
	}
	return i.Time().Add(timeout)
}

// After returns the deadline for a timeout that starts now. Zero means none, for both.
func After(timeout time.Duration) time.Time { return Now().Deadline(timeout) }
