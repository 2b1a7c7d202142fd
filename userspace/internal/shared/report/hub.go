package report

// HubStats describes the hub's channels.
type HubStats struct {
	Channels     uint64 `json:"channels"` // those with subscribers or history
	Subscribers  uint64 `json:"subscribers"`
	HistoryBytes uint64 `json:"history_bytes"` // of memory
	Published    uint64 `json:"published"`
	Dropped      uint64 `json:"dropped"` // subscribers that were too slow
}
