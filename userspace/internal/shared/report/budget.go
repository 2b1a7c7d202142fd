package report

// BudgetStats says how near the engine is to its limits, and what has given way.
type BudgetStats struct {
	// Memory is in bytes, and includes what the kernel keeps for the engine's sockets.
	Memory Resource `json:"memory"`
	// The limit of Descriptors leaves out those that are kept for the control path.
	Descriptors Resource `json:"descriptors"`
	// Refused counts the connections, requests and calls of clients that held too much already.
	Refused uint64 `json:"refused"`
}

// A Resource is one thing that the engine can run out of.
type Resource struct {
	Used  uint64 `json:"used"`
	Limit uint64 `json:"limit"`
	// Shed counts the connections and requests that were ended to make room.
	Shed uint64 `json:"shed"`
}
