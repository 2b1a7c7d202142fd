package report

// RPCCounters count the connections and calls of rpc listeners.
type RPCCounters[N any] struct {
	Connections N `json:"connections" counter:"rpc_connections_total" help:"Connections of rpc listeners."`
	Open        N `json:"open" gauge:"rpc_connections_open" help:"Open connections of rpc listeners."`
	Calls       N `json:"calls" counter:"rpc_calls_total" help:"Calls to rpc listeners."`
	// Refused counts the calls that were too large, or whose client was too far ahead or behind.
	Refused N `json:"refused" counter:"rpc_rejected_total" label:"reason=refused" help:"Calls that no server answered."`
	// Unrouted counts those that no route matched.
	Unrouted N `json:"unrouted" counter:"rpc_rejected_total" label:"reason=unrouted"`
	// Limited counts those over a route's limit.
	Limited N `json:"limited" counter:"rpc_rejected_total" label:"reason=limited"`
	// Failed counts those that no server answered in time.
	Failed N `json:"failed" counter:"rpc_rejected_total" label:"reason=failed"`
}

// RPCStats is a reading of RPCCounters.
type RPCStats = RPCCounters[uint64]
