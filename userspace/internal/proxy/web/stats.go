package web

import (
	"strconv"
	"sync/atomic"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type counters struct {
	report.HTTPCounters[report.Live]
	// byClass counts final heads by the first digit of their status, and stands in for Responses.
	byClass [6]atomic.Uint64
}

// Stats counts what a router has done since it was made.
func (r *Router) Stats() report.HTTPStats {
	stats := report.HTTPStats{Responses: map[string]uint64{}, UpstreamErrors: r.shared.Pools.Failures()}
	for shard := range r.counters.All() {
		report.Collect(&stats, &shard.HTTPCounters)
		for class := 1; class < len(shard.byClass); class++ {
			stats.Responses[strconv.Itoa(class)+"xx"] += shard.byClass[class].Load()
		}
	}
	return stats
}
