package report

// RDMACounters count the engine's RDMA connections, and the bytes of their streams.
type RDMACounters[N any] struct {
	Dialed   N `json:"dialed" counter:"rdma_connections_total" label:"outcome=dialed" help:"Attempts at an RDMA connection."`
	Accepted N `json:"accepted" counter:"rdma_connections_total" label:"outcome=accepted"`
	Open     N `json:"open" gauge:"rdma_connections_open" help:"Open RDMA connections."`
	// Failed counts attempts to connect, ours or a client's.
	Failed        N `json:"failed" counter:"rdma_connections_total" label:"outcome=failed"`
	BytesSent     N `json:"bytes_sent" counter:"rdma_bytes_total" label:"direction=sent" help:"Bytes of RDMA streams."`
	BytesReceived N `json:"bytes_received" counter:"rdma_bytes_total" label:"direction=received"`
}

// RDMAStats is a reading of RDMACounters.
type RDMAStats = RDMACounters[uint64]
