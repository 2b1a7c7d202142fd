package report

// TCPCounters count the connections of tcp listeners, from the end of any PROXY header and TLS handshake.
type TCPCounters[N any] struct {
	Connections N `json:"connections" counter:"tcp_connections_total" help:"Connections of tcp listeners."`
	Open        N `json:"open" gauge:"tcp_connections_open" help:"Open connections of tcp listeners."`
	// Refused counts those outside a route's allow, or whose ClientHello was too slow or too large.
	Refused N `json:"refused" counter:"tcp_rejected_total" label:"reason=refused" help:"Connections of tcp listeners that reached no server."`
	// Unrouted counts those that no route matched.
	Unrouted N `json:"unrouted" counter:"tcp_rejected_total" label:"reason=unrouted"`
	// Limited counts those over a route's limit.
	Limited N `json:"limited" counter:"tcp_rejected_total" label:"reason=limited"`
	// Failed counts those for which no server could be reached.
	Failed N `json:"failed" counter:"tcp_rejected_total" label:"reason=failed"`

	BytesSent     N `json:"bytes_sent" counter:"tcp_bytes_total" label:"direction=sent" help:"Bytes to and from the clients of tcp listeners, counted as each connection ends."`
	BytesReceived N `json:"bytes_received" counter:"tcp_bytes_total" label:"direction=received"`
}

// TCPStats is a reading of TCPCounters.
type TCPStats = TCPCounters[uint64]
