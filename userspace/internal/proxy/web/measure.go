package web

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// unrouted labels the requests that no route of a listener matched.
	unrouted = "(none)"
	// maxLabel bounds, in bytes, the label that an unnamed route is given.
	maxLabel = 200
	// shardSize is a size that Go aligns to itself, and a multiple of any cache line.
	shardSize = 256
)

// A routeStats has a shard for each worker. It only grows, and tables share the shards, so a request
// that outlasts a reload still counts.
type routeStats []*routeShard

type routeShard struct {
	routeCounts
	_ [shardSize - unsafe.Sizeof(routeCounts{})]byte
}

type routeCounts struct {
	responses [6]atomic.Uint64
	latencies [len(report.LatencyBounds) + 1]atomic.Uint64
	// microseconds holds the sum: under heavy load, nanoseconds would wrap within weeks.
	microseconds atomic.Uint64
}

type routeLabels struct{ listener, route string }

type statsByRoute map[routeLabels]routeStats

// Measure makes a table count by route, if its configuration has metrics. Call it once, before
// the table serves. Labels that the last table had keep their counts, and the others are forgotten.
func (r *Router) Measure(table *Table, cfg *config.Config, workers int) {
	var previous statsByRoute
	if last := r.measured.Load(); last != nil {
		previous = *last
	}
	next := statsByRoute{}
	var attach func(listener string, to *route, label string)
	attach = func(listener string, to *route, label string) {
		key := routeLabels{listener, cmp.Or(label, unrouted)}
		if next[key] == nil {
			next[key] = previous[key].grown(workers)
		}
		to.stats = next[key]
		for _, child := range to.children.Routes {
			attach(listener, child, labelOf(child, label))
		}
	}
	for i, l := range table.listeners {
		if cfg.Metrics.On() && cfg.Listeners[i].Protocol == config.ProtocolHTTP {
			attach(l.name, l.root, "")
		}
	}
	r.measured.Store(&next)
}

func (s routeStats) grown(workers int) routeStats {
	s = slices.Clip(s)
	for len(s) < workers {
		s = append(s, new(routeShard))
	}
	return s
}

// labelOf returns a route's name, or else its group's label and the first entry of each of its own
// matchers. So no edit to another route changes it.
func labelOf(r *route, group string) string {
	if r.Name != "" {
		return r.Name
	}
	label := strings.TrimSpace(group + " " + cmp.Or(r.conditions.Label(), "*"))
	return strings.ToValidUTF8(label[:min(len(label), maxLabel)], "\uFFFD")
}

// noteArrival is kept out of line, so that Serve's frame, which is under every wait, does not grow.
//
//go:noinline
func (x *exchange) noteArrival() { x.arrived = time.Since(x.router.started) }

// countResponse counts a final head. It takes a status beyond 599 for a server's error, as RFC 9110,
// section 15, says to.
func (x *exchange) countResponse(status int) {
	class := min(status/100, 5)
	x.counters.byClass[class].Add(1)
	if shards := x.stats; shards != nil && x.router.trace == nil {
		shards[x.worker%len(shards)].add(class, time.Since(x.router.started)-x.arrived)
	}
}

func (s *routeShard) add(class int, latency time.Duration) {
	bucket := 0
	for bucket < len(report.LatencyBounds) && latency > report.LatencyBounds[bucket] {
		bucket++
	}
	s.responses[class].Add(1)
	s.latencies[bucket].Add(1)
	s.microseconds.Add(uint64((latency + time.Microsecond/2) / time.Microsecond))
}

// Routes returns the counts of the table that Measure last saw, in no order.
func (r *Router) Routes() (routes []report.RouteStats) {
	current := r.measured.Load()
	if current == nil {
		return nil
	}
	for key, shards := range *current {
		sum := report.RouteStats{Listener: key.listener, Route: key.route}
		for _, shard := range shards {
			for class := range shard.responses {
				sum.Responses[class] += shard.responses[class].Load()
			}
			for bucket := range shard.latencies {
				sum.Latencies[bucket] += shard.latencies[bucket].Load()
			}
			sum.Seconds += float64(shard.microseconds.Load()) / 1e6
		}
		routes = append(routes, sum)
	}
	return routes
}
