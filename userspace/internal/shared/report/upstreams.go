package report

// Upstreams lists the upstreams by name.
type Upstreams struct {
	Upstreams []Upstream `json:"upstreams"`
	// Balancers are in the order of the configuration. Their servers' load is in flows.
	Balancers []Upstream `json:"balancers"`
}

// Upstream is a group of servers. One that a route gives as a URL has that URL for its name.
type Upstream struct {
	Name    string `json:"name" label:"upstream"`
	Balance string `json:"balance"`
	// Queue is nil unless the upstream has max_requests.
	Queue *UpstreamQueue `json:"queue,omitempty"`
	// Servers are in the order of the configuration.
	Servers []UpstreamServer `json:"servers"`
}

// UpstreamQueue is an upstream's limit on each server's requests, and what has become of those beyond it.
type UpstreamQueue struct {
	MaxRequests int `json:"max_requests"`
	// Length is how many may wait.
	Length   int    `json:"length"`
	Waiting  int    `json:"waiting" gauge:"upstream_queue_waiting" help:"Requests that wait for a server."`
	Refused  uint64 `json:"refused" counter:"upstream_queue_refused_total" help:"Requests for which the queue had no room."`
	TimedOut uint64 `json:"timed_out" counter:"upstream_queue_timed_out_total" help:"Requests that waited for a server in vain."`
}

// UpstreamServer is the health and load of one server of an upstream.
type UpstreamServer struct {
	// Server is spelled as in the configuration.
	Server   string `json:"server" label:"server"`
	Weight   int    `json:"weight"`
	Healthy  bool   `json:"healthy" gauge:"upstream_server_healthy" help:"Whether the server is healthy."`
	Drained  bool   `json:"drained" gauge:"upstream_server_drained" help:"Whether an operator has taken the server out."`
	Active   int64  `json:"active" gauge:"upstream_server_active" help:"Requests in flight, upgraded connections included."`
	Requests uint64 `json:"requests" counter:"upstream_server_requests_total" help:"Requests given to the server."`
	Failures uint64 `json:"failures" counter:"upstream_server_failures_total" help:"Requests that the server failed."`
	Backup   bool   `json:"backup,omitempty"`
	// Standby says that a backup is not needed, because another server is up.
	Standby bool `json:"standby,omitempty"`
	// Error says why the server is not healthy.
	Error string `json:"error"`
	// Transport is what new connections use: "tcp", "unix" or "rdma"; for a balancer, "dsr" or "ipip".
	Transport string `json:"transport"`
	// Fallback says why an RDMA server is reached over TCP.
	Fallback string `json:"fallback"`
	// Forwarded is nil except for a balancer's server.
	*Forwarded
}

// DrainRequest takes one server of an upstream or a balancer out, or back in.
type DrainRequest struct {
	Name    string `json:"name"`
	Server  string `json:"server"`
	Drained bool   `json:"drained"`
}
