package report

import "net/netip"

// BalanceMaglev is the Balance of an Upstream that describes a balancer.
const BalanceMaglev = "maglev"

// ReasonNoServer is the reason for a drop by a balancer that has no server to use.
const ReasonNoServer = "no_server"

// Balancer sums up an address whose flows the XDP program forwards.
type Balancer struct {
	Name     string         `json:"name"`
	Address  netip.AddrPort `json:"address"`
	Protocol string         `json:"protocol"`
	Forward  string         `json:"forward"`
	Servers  int            `json:"servers"`
	// InUse counts the servers that get new flows.
	InUse int `json:"in_use"`
}

// BalancerStats holds the counters of one balancer's servers.
type BalancerStats struct {
	Name    string                `json:"name" label:"balancer"`
	Servers []BalancerServerStats `json:"servers"`
}

// BalancerServerStats is one server as the kernel has it.
type BalancerServerStats struct {
	Server netip.Addr `json:"server" label:"server"`
	State  string     `json:"state"` // "up", "drained" or "down"
	Flows  uint64     `json:"flows" gauge:"balancer_server_flows" help:"Flows in use."`
	Forwarded
}

// Forwarded counts the clients' IP packets that a balancer sent to one server.
type Forwarded struct {
	Packets uint64 `json:"packets" counter:"balancer_server_packets_total" help:"Packets forwarded to the server."`
	Bytes   uint64 `json:"bytes" counter:"balancer_server_bytes_total" help:"Bytes forwarded to the server."`
}
