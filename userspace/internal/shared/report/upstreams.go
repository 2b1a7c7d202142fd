package report

// Upstreams lists the upstreams by name.
type Upstreams struct {
	Upstreams []Upstream `json:"upstreams"`
	// Balancers are in the order of the configuration. Their servers' load is in flows.
	Balancers []Upstream `json:"balancers"`
}

// Upstream is a group of servers. One that a route gives as a URL has that URL for its name.
type Upstream struct {
	Name    string `json:"name"`
	Balance string `json:"balance"`
	// Queue is nil unless the upstream has max_requests.
	Queue *UpstreamQueue `json:"queue,omitempty"`
	// Servers are in the order of the configuration.
	Servers []UpstreamServer `json:"servers"`
}

// UpstreamQueue is an upstream's limit on each server's requests, and what has become of those beyond it.
type UpstreamQueue struct {
	MaxRequests int `json:"max_requests"`
	// Length is how many may wait, and Waiting how many do.
	Length  int `json:"length"`
	Waiting int `json:"waiting"`
	// Refused counts those for which the queue had no room.
	Refused  uint64 `json:"refused"`
	TimedOut uint64 `json:"timed_out"`
}

// UpstreamServer is the health and load of one server of an upstream.
type UpstreamServer struct {
	// Server is spelled as in the configuration.
	Server  string `json:"server"`
	Weight  int    `json:"weight"`
	Healthy bool   `json:"healthy"`
	Drained bool   `json:"drained"`
	// Active counts the requests in flight, upgraded connections included.
	Active   int64  `json:"active"`
	Requests uint64 `json:"requests"`
	Failures uint64 `json:"failures"`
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
