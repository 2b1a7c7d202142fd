package report

import "time"

// Figures is the supervisor's part of a scrape.
type Figures struct {
	Status Status
	// Stats is nil if the kernel's counters could not be read. It holds none of the engine's.
	Stats        *Stats
	Feeds        []Feed
	Bans         int
	ReloadFailed bool
	Process      Process
}

// Process is what one process uses. A figure that could not be read is zero.
type Process struct {
	Started                     time.Time
	CPU                         time.Duration
	Resident, LiveHeap          int // bytes
	Descriptors, MaxDescriptors int
	Goroutines                  int
}

// LatencyBounds are the upper ends of RouteStats.Latencies, but for the last, which has none.
var LatencyBounds = [...]time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second,
}

// RouteStats counts the replies of the routes that have one label on one listener.
type RouteStats struct {
	Listener, Route string
	// Responses counts by the first digit of the status: Responses[2] is 2xx.
	Responses [6]uint64
	// Latencies counts each reply once, by the time from the request's head to its own.
	Latencies [len(LatencyBounds) + 1]uint64
	// Seconds is the sum of those times.
	Seconds float64
}
