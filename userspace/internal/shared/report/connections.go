package report

// ConnectionCounters count the engine's client connections.
type ConnectionCounters[N any] struct {
	Open     N `json:"open" gauge:"connections_open" help:"Client connections that are open."`
	Accepted N `json:"accepted" counter:"connections_accepted_total" help:"Client connections that were accepted."`
	// Denied counts those closed because the source is banned.
	Denied N `json:"denied" counter:"connections_rejected_total" label:"reason=denied" help:"Client connections that the engine closed for their source."`
	// Limited counts those closed because the source is over a firewall limit.
	Limited N `json:"limited" counter:"connections_rejected_total" label:"reason=limited"`
	Panics  N `json:"panics" counter:"panics_total" help:"Panics that ended a connection or a stream."`
	// ByWorker is the connections that each worker has open. Retiring workers are left out.
	ByWorker       []int `json:"by_worker" gauge:"worker_connections" label:"worker" help:"Connections that the worker has open."`
	EngagedWorkers N     `json:"engaged_workers" gauge:"workers_engaged" help:"Workers that take new connections."`
}

// ConnectionStats is a reading of ConnectionCounters.
type ConnectionStats = ConnectionCounters[uint64]
