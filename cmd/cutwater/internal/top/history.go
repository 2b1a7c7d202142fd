package top

// maxPoints is more seconds than the widest terminal has columns.
const maxPoints = 1024

// unknown is the rate over a time in which a counter could not be read.
const unknown = -1.0

// A series is one rate for each reading, oldest first.
type series []float64

func (s *series) add(rate float64) {
	*s = append(s.tail(maxPoints-1), rate)
}

func (s series) tail(count int) series { return s[max(len(s)-count, 0):] }

func (s series) latest() float64 {
	if len(s) == 0 {
		return unknown
	}
	return s[len(s)-1]
}

// A history turns readings of counters into rates. The zero value has seen none.
type history struct {
	last    reading // the last that succeeded
	failure error   // why the newest did not

	packets, dropped, requests, connections series
	drops, observed                         map[string]float64 // the latest rates, by reason
}

func (h *history) add(next reading) {
	before, now := h.last.Stats, next.Stats
	unbroken := next.err == nil && h.failure == nil && !h.last.at.IsZero()
	seconds := next.at.Sub(h.last.at).Seconds()
	rate := func(before, now uint64) float64 {
		if !unbroken || now < before { // a counter that fell has restarted, at a time that we cannot know
			return unknown
		}
		return float64(now-before) / seconds
	}
	rates := func(before, now map[string]uint64) map[string]float64 {
		byReason := map[string]float64{}
		for reason, count := range now {
			byReason[reason] = rate(before[reason], count)
		}
		return byReason
	}
	h.packets.add(rate(before.Packets.Received, now.Packets.Received))
	h.dropped.add(rate(before.Packets.Dropped, now.Packets.Dropped))
	h.drops, h.observed = rates(before.Drops, now.Drops), rates(before.Observed, now.Observed)

	requests, connections := unknown, unknown
	if h.last.hasEngine() && next.hasEngine() && h.last.Status.Engine.PID == next.Status.Engine.PID {
		requests = rate(before.HTTP.Requests, now.HTTP.Requests)
		connections = rate(before.Connections.Accepted, now.Connections.Accepted)
	}
	h.requests.add(requests)
	h.connections.add(connections)

	if h.failure = next.err; h.failure == nil {
		h.last = next
	}
}

func (r *reading) hasEngine() bool { return r.Stats.HTTP != nil && r.Stats.Connections != nil }
