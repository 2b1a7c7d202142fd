package metrics

import (
	"strconv"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Engine is the engine's part of a scrape.
type Engine struct {
	Stats     report.EngineStats
	Upstreams []report.Upstream
	Routes    []report.RouteStats
}

// A scrape is the figures of one moment.
type scrape struct {
	engine     Engine
	process    report.Process
	supervisor *report.Figures // nil if it did not answer
}

func (s *scrape) page() page {
	p := page{}
	p.gauge("supervisor_up", "Whether the supervisor gave its figures for this scrape.")(oneIf(s.supervisor != nil))
	p.declared(s.engine.Stats)
	p.declared(s.engine.Upstreams)
	p.routes(s.engine.Routes)
	p.process("engine", s.process)
	if s.supervisor != nil {
		p.supervisor(s.supervisor)
		p.process("supervisor", s.supervisor.Process)
	}
	return p
}

func (p page) routes(routes []report.RouteStats) {
	responses := p.counter("route_responses_total", "Final HTTP replies of the route.", "listener", "route", "class")
	latency := p.declare("histogram", "route_latency_seconds", "Time from a request's head to its reply's head.", []string{"listener", "route"})
	for _, route := range routes {
		for class := 1; class < len(route.Responses); class++ {
			responses(float64(route.Responses[class]), route.Listener, route.Route, strconv.Itoa(class)+"xx")
		}
		latency(sample{value: route.Seconds, histogram: &histogram{report.LatencyBounds[:], route.Latencies[:]}}, route.Listener, route.Route)
	}
}

func (p page) process(name string, used report.Process) {
	p.counter("process_cpu_seconds_total", "User and system CPU time.", "process")(used.CPU.Seconds(), name)
	gauge := func(metric, help string, value float64) {
		if value > 0 {
			p.gauge(metric, help, "process")(value, name)
		}
	}
	gauge("process_start_time_seconds", "When the process started, in Unix time.", timestamp(used.Started))
	gauge("process_resident_memory_bytes", "Resident memory.", float64(used.Resident))
	gauge("process_live_heap_bytes", "Heap that the last garbage collection found in use.", float64(used.LiveHeap))
	gauge("process_open_fds", "Open file descriptors.", float64(used.Descriptors))
	gauge("process_max_fds", "The limit on open file descriptors.", float64(used.MaxDescriptors))
	gauge("process_goroutines", "Goroutines.", float64(used.Goroutines))
}
