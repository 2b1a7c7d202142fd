package report

// TCPStats counts the connections of tcp listeners, from the end of any PROXY header and TLS handshake.
type TCPStats struct {
	Connections uint64 `json:"connections"`
	Open        uint64 `json:"open"`
	Refused     uint64 `json:"refused"`  // outside a route's allow, or the ClientHello was too slow or too large
	Unrouted    uint64 `json:"unrouted"` // no route matched
	Limited     uint64 `json:"limited"`  // over a route's limit
	Failed      uint64 `json:"failed"`   // no server could be reached
	// BytesSent, to clients, and BytesReceived grow as each connection ends.
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
}
