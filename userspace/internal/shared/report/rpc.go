package report

// RPCStats counts the connections and calls of rpc listeners.
type RPCStats struct {
	Connections uint64 `json:"connections"`
	Open        uint64 `json:"open"`
	Calls       uint64 `json:"calls"`
	Refused     uint64 `json:"refused"`  // too large, or the client is too far ahead or behind
	Unrouted    uint64 `json:"unrouted"` // no route matched
	Limited     uint64 `json:"limited"`  // over a route's limit
	Failed      uint64 `json:"failed"`   // no server answered, or not in time
}
