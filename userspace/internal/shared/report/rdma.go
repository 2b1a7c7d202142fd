package report

// RDMAStats counts the engine's RDMA connections, and the bytes of their streams.
type RDMAStats struct {
	Dialed        uint64 `json:"dialed"`
	Accepted      uint64 `json:"accepted"`
	Open          uint64 `json:"open"`
	Failed        uint64 `json:"failed"` // attempts to connect, ours or a client's
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
}
