package report

// BudgetStats says how near the engine is to its limits, and what has given way.
type BudgetStats struct {
	Memory      MemoryUse     `json:"memory"`
	Descriptors DescriptorUse `json:"descriptors"`
	Refused     uint64        `json:"refused" counter:"budget_refused_total" help:"Connections, requests and calls of clients that held too much already."`
}

// MemoryUse is in bytes, and includes what the kernel keeps for the engine's sockets.
type MemoryUse struct {
	Used  uint64 `json:"used" gauge:"budget_memory_used_bytes" help:"Memory that counts against engine.memory."`
	Limit uint64 `json:"limit" gauge:"budget_memory_limit_bytes" help:"The value of engine.memory."`
	Shed  uint64 `json:"shed" counter:"budget_shed_total" label:"resource=memory" help:"Connections and requests that were ended to make room."`
}

// DescriptorUse has a limit that leaves out the descriptors that are kept for the control path.
type DescriptorUse struct {
	Used  uint64 `json:"used" gauge:"budget_descriptors_used" help:"File descriptors that count against the limit."`
	Limit uint64 `json:"limit" gauge:"budget_descriptors_limit" help:"File descriptors that the engine may use for clients."`
	Shed  uint64 `json:"shed" counter:"budget_shed_total" label:"resource=descriptors"`
}
