package web

import "sync/atomic"

// Stats counts what a router has done since it was made.
type Stats struct {
	Requests uint64
	// Responses counts final heads by the first digit of their status: Responses[2] is 2xx.
	Responses [6]uint64
	// Limited and Denied count our 429s and our 403s for clients behind a trusted proxy.
	Limited, Denied uint64
	// UpstreamErrors counts failed attempts, also those that another server made up for.
	UpstreamErrors uint64
}

// counterShards is how many workers can count without writing to each other's cache lines.
const counterShards = 64

type counters struct {
	requests, limited, denied atomic.Uint64
	responses                 [6]atomic.Uint64
	_                         [120]byte
}

// Stats returns the counters.
func (r *Router) Stats() Stats {
	stats := Stats{UpstreamErrors: r.shared.Pools.Failures()}
	for i := range r.counters {
		shard := &r.counters[i]
		stats.Requests += shard.requests.Load()
		stats.Limited += shard.limited.Load()
		stats.Denied += shard.denied.Load()
		for class := range shard.responses {
			stats.Responses[class] += shard.responses[class].Load()
		}
	}
	return stats
}
