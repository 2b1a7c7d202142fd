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
	Packets Packets `json:"packets" counter:"packets_total" help:"Packets that the XDP program saw."`
	// Drops counts packets by reason, and adds up to Packets.Dropped.
	Drops      map[string]uint64 `json:"drops" counter:"drops_total" label:"reason" help:"Packets that the XDP program dropped."`
	Observed   map[string]uint64 `json:"observed" counter:"observed_drops_total" label:"reason" help:"Packets that would have been dropped but for observe mode."`
	Hits       []Hit             `json:"hits"`
	Interfaces []InterfaceStats  `json:"interfaces"`
	Maps       []Map             `json:"maps"`
	Balancers  []BalancerStats   `json:"balancers"`
	// Lost counts the automatic bans and the marks that were asked for and not made.
	Lost Losses `json:"lost"`
	EngineStats
}

// EngineStats holds the counters of the engine. When none runs, Abuse is empty and the rest are nil.
type EngineStats struct {
	Abuse       map[string]uint64 `json:"abuse" counter:"abuse_total" label:"kind" help:"Breaches of protocol by clients."`
	HTTP        *HTTPStats        `json:"http"`
	Connections *ConnectionStats  `json:"connections"`
	TCP         *TCPStats         `json:"tcp"`
	Hub         *HubStats         `json:"hub"`
	RPC         *RPCStats         `json:"rpc"`
	RDMA        *RDMAStats        `json:"rdma"`
	Budget      *BudgetStats      `json:"budget"`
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
		Drops: reasons(), Observed: reasons(), EngineStats: EngineStats{Abuse: map[string]uint64{}},
		Hits: []Hit{}, Interfaces: []InterfaceStats{}, Maps: []Map{}, Balancers: []BalancerStats{},
	}
}

// Packets counts packets by verdict. Received is the sum of the others.
type Packets struct {
	Received  uint64 `json:"received"`
	Passed    uint64 `json:"passed" label:"verdict=passed"`
	Dropped   uint64 `json:"dropped" label:"verdict=dropped"`
	Forwarded uint64 `json:"forwarded" label:"verdict=forwarded"`
	Answered  uint64 `json:"answered" label:"verdict=answered"`
}

// Hit counts the packets that one list, rule or limit decided.
type Hit struct {
	Kind    string `json:"kind" label:"kind"`
	Name    string `json:"name" label:"name"`
	Packets uint64 `json:"packets" counter:"hits_total" help:"Packets that a list, rule or limit decided."`
}

// InterfaceStats counts what one NIC received.
type InterfaceStats struct {
	Name    string `json:"name" label:"interface"`
	Packets uint64 `json:"packets" counter:"interface_packets_total" help:"Packets that the interface received."`
	Bytes   uint64 `json:"bytes" counter:"interface_bytes_total" help:"Bytes that the interface received."`
}

// Map says how full a BPF map is.
type Map struct {
	Name     string `json:"name" label:"map"`
	Type     string `json:"type" label:"type"`
	Entries  uint64 `json:"entries" gauge:"map_entries" help:"Entries in the BPF map. An array is always full."`
	Capacity uint64 `json:"capacity" gauge:"map_capacity" help:"Entries that the BPF map can hold."`
	Bytes    uint64 `json:"bytes" gauge:"map_memory_bytes" help:"Kernel memory of the BPF map."`
}
