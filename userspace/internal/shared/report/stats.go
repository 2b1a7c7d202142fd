package report

// The reasons for a drop. The XDP program may count further ones.
const (
	ReasonBan            = "ban"
	ReasonList           = "list"
	ReasonRule           = "rule"
	ReasonPacketRate     = "packet_rate"
	ReasonConnectionRate = "connection_rate"
	ReasonConnections    = "connections"
	ReasonMalformed      = "malformed"
)

// Stats holds the counters of the XDP program and of the engine.
type Stats struct {
	Packets Packets `json:"packets"`
	// Drops counts packets by reason, and adds up to Packets.Dropped.
	Drops      map[string]uint64 `json:"drops"`
	Observed   map[string]uint64 `json:"observed"`
	Hits       []Hit             `json:"hits"`
	Interfaces []InterfaceStats  `json:"interfaces"`
	Maps       []Map             `json:"maps"`
	Balancers  []BalancerStats   `json:"balancers"`
	// Abuse counts the clients' breaches of protocol by kind. It is empty when no engine runs.
	Abuse map[string]uint64 `json:"abuse"`
	// Lost counts the automatic bans and the marks that were asked for and not made.
	Lost Losses `json:"lost"`
	// The rest are nil when no engine runs.
	HTTP        *HTTPStats       `json:"http"`
	Connections *ConnectionStats `json:"connections"`
	TCP         *TCPStats        `json:"tcp"`
	Hub         *HubStats        `json:"hub"`
	RPC         *RPCStats        `json:"rpc"`
	RDMA        *RDMAStats       `json:"rdma"`
	Budget      *BudgetStats     `json:"budget"`
}

// NewStats returns counters at zero, with every fixed reason present.
func NewStats() Stats {
	reasons := func() map[string]uint64 {
		return map[string]uint64{
			ReasonBan: 0, ReasonList: 0, ReasonRule: 0, ReasonPacketRate: 0,
			ReasonConnectionRate: 0, ReasonConnections: 0, ReasonMalformed: 0,
		}
	}
	return Stats{
		Drops: reasons(), Observed: reasons(), Abuse: map[string]uint64{},
		Hits: []Hit{}, Interfaces: []InterfaceStats{}, Maps: []Map{}, Balancers: []BalancerStats{},
	}
}

// Packets counts packets by verdict. Received is the sum of the others.
type Packets struct {
	Received  uint64 `json:"received"`
	Passed    uint64 `json:"passed"`
	Dropped   uint64 `json:"dropped"`
	Forwarded uint64 `json:"forwarded"`
	Answered  uint64 `json:"answered"`
}

// Hit counts the packets that one list, rule or limit decided.
type Hit struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Packets uint64 `json:"packets"`
}

// InterfaceStats counts what one NIC received.
type InterfaceStats struct {
	Name    string `json:"name"`
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Map says how full a BPF map is.
type Map struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Entries  uint64 `json:"entries"`
	Capacity uint64 `json:"capacity"`
	Bytes    uint64 `json:"bytes"`
}

// HTTPStats counts the engine's requests.
type HTTPStats struct {
	Requests uint64 `json:"requests"`
	// Responses counts replies by class, "1xx" to "5xx".
	Responses      map[string]uint64 `json:"responses"`
	Limited        uint64            `json:"limited"` // over a route's limit
	Denied         uint64            `json:"denied"`  // from a banned client behind a trusted proxy
	Refused        uint64            `json:"refused"` // malformed or too large
	UpstreamErrors uint64            `json:"upstream_errors"`
	LogLinesLost   uint64            `json:"log_lines_lost"`
}

// ConnectionStats counts the engine's client connections.
type ConnectionStats struct {
	Open     uint64 `json:"open"`
	Accepted uint64 `json:"accepted"`
	Denied   uint64 `json:"denied"`  // closed because the source is banned
	Limited  uint64 `json:"limited"` // closed because the source is over a firewall limit
	Panics   uint64 `json:"panics"`
	// ByWorker is the connections that each worker has open. Retiring workers are left out.
	ByWorker []int `json:"by_worker"`
}
