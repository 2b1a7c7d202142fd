package metrics

import (
	"strconv"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (p page) engine(e Engine) {
	p.connections(e.Stats.Connections)
	p.counter("abuse_total", "Breaches of protocol by clients.", "kind").each(e.Stats.Abuse)
	p.budget(e.Stats.Budget)
	p.http(e.Stats.HTTP)
	p.routes(e.Routes)
	p.upstreams(e.Upstreams)
	p.hub(e.Stats.Hub)
	p.tcp(e.Stats.TCP)
	p.rpc(e.Stats.RPC)
	p.rdma(e.Stats.RDMA)
}

func (p page) connections(c *report.ConnectionStats) {
	p.gauge("connections_open", "Client connections that are open.")(float64(c.Open))
	p.counter("connections_accepted_total", "Client connections that were accepted.")(float64(c.Accepted))
	p.counter("connections_rejected_total", "Client connections that the engine closed for their source.", "reason").each(map[string]uint64{
		"denied": c.Denied, "limited": c.Limited,
	})
	p.counter("panics_total", "Panics that ended a connection or a stream.")(float64(c.Panics))
	byWorker := p.gauge("worker_connections", "Connections that the worker has open.", "worker")
	for worker, open := range c.ByWorker {
		byWorker(float64(open), strconv.Itoa(worker))
	}
}

func (p page) budget(b *report.BudgetStats) {
	p.gauge("budget_memory_used_bytes", "Memory that counts against engine.memory.")(float64(b.Memory.Used))
	p.gauge("budget_memory_limit_bytes", "The value of engine.memory.")(float64(b.Memory.Limit))
	p.gauge("budget_descriptors_used", "File descriptors that count against the limit.")(float64(b.Descriptors.Used))
	p.gauge("budget_descriptors_limit", "File descriptors that the engine may use for clients.")(float64(b.Descriptors.Limit))
	p.counter("budget_shed_total", "Connections and requests that were ended to make room.", "resource").each(map[string]uint64{
		"memory": b.Memory.Shed, "descriptors": b.Descriptors.Shed,
	})
	p.counter("budget_refused_total", "Connections, requests and calls of clients that held too much already.")(float64(b.Refused))
}

func (p page) http(h *report.HTTPStats) {
	p.counter("http_requests_total", "HTTP requests that reached the router.")(float64(h.Requests))
	p.counter("http_responses_total", "Final HTTP replies.", "class").each(h.Responses)
	p.counter("http_rejected_total", "HTTP requests that were turned away.", "reason").each(map[string]uint64{
		"limited": h.Limited, "denied": h.Denied, "refused": h.Refused,
	})
	p.counter("upstream_errors_total", "Failed attempts on any upstream's server.")(float64(h.UpstreamErrors))
	p.counter("access_log_lines_lost_total", "Lines that the access log could not take.")(float64(h.LogLinesLost))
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

func (p page) upstreams(upstreams []report.Upstream) {
	healthy := p.gauge("upstream_server_healthy", "Whether the server is healthy.", "upstream", "server")
	drained := p.gauge("upstream_server_drained", "Whether an operator has taken the server out.", "upstream", "server")
	active := p.gauge("upstream_server_active", "Requests in flight, upgraded connections included.", "upstream", "server")
	requests := p.counter("upstream_server_requests_total", "Requests given to the server.", "upstream", "server")
	failures := p.counter("upstream_server_failures_total", "Requests that the server failed.", "upstream", "server")
	waiting := p.gauge("upstream_queue_waiting", "Requests that wait for a server.", "upstream")
	refused := p.counter("upstream_queue_refused_total", "Requests for which the queue had no room.", "upstream")
	timedOut := p.counter("upstream_queue_timed_out_total", "Requests that waited for a server in vain.", "upstream")
	for _, upstream := range upstreams {
		if queue := upstream.Queue; queue != nil {
			waiting(float64(queue.Waiting), upstream.Name)
			refused(float64(queue.Refused), upstream.Name)
			timedOut(float64(queue.TimedOut), upstream.Name)
		}
		for _, server := range upstream.Servers {
			healthy(oneIf(server.Healthy), upstream.Name, server.Server)
			drained(oneIf(server.Drained), upstream.Name, server.Server)
			active(float64(server.Active), upstream.Name, server.Server)
			requests(float64(server.Requests), upstream.Name, server.Server)
			failures(float64(server.Failures), upstream.Name, server.Server)
		}
	}
}

func (p page) hub(h *report.HubStats) {
	p.gauge("hub_channels", "Channels with subscribers or history.")(float64(h.Channels))
	p.gauge("hub_subscribers", "Subscribers of all channels.")(float64(h.Subscribers))
	p.gauge("hub_history_bytes", "Memory that holds the channels' history.")(float64(h.HistoryBytes))
	p.counter("hub_messages_published_total", "Messages published.")(float64(h.Published))
	p.counter("hub_subscribers_dropped_total", "Subscribers that were dropped for being too slow.")(float64(h.Dropped))
}

func (p page) tcp(t *report.TCPStats) {
	p.gauge("tcp_connections_open", "Open connections of tcp listeners.")(float64(t.Open))
	p.counter("tcp_connections_total", "Connections of tcp listeners.")(float64(t.Connections))
	p.counter("tcp_rejected_total", "Connections of tcp listeners that reached no server.", "reason").each(map[string]uint64{
		"refused": t.Refused, "unrouted": t.Unrouted, "limited": t.Limited, "failed": t.Failed,
	})
	p.counter("tcp_bytes_total", "Bytes to and from the clients of tcp listeners, counted as each connection ends.", "direction").each(map[string]uint64{
		"sent": t.BytesSent, "received": t.BytesReceived,
	})
}

func (p page) rpc(r *report.RPCStats) {
	p.gauge("rpc_connections_open", "Open connections of rpc listeners.")(float64(r.Open))
	p.counter("rpc_connections_total", "Connections of rpc listeners.")(float64(r.Connections))
	p.counter("rpc_calls_total", "Calls to rpc listeners.")(float64(r.Calls))
	p.counter("rpc_rejected_total", "Calls that no server answered.", "reason").each(map[string]uint64{
		"refused": r.Refused, "unrouted": r.Unrouted, "limited": r.Limited, "failed": r.Failed,
	})
}

func (p page) rdma(r *report.RDMAStats) {
	p.gauge("rdma_connections_open", "Open RDMA connections.")(float64(r.Open))
	p.counter("rdma_connections_total", "Attempts at an RDMA connection.", "outcome").each(map[string]uint64{
		"dialed": r.Dialed, "accepted": r.Accepted, "failed": r.Failed,
	})
	p.counter("rdma_bytes_total", "Bytes of RDMA streams.", "direction").each(map[string]uint64{
		"sent": r.BytesSent, "received": r.BytesReceived,
	})
}
