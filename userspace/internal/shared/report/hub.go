package report

// HubCounters describe the hub's channels.
type HubCounters[N any] struct {
	Channels     N `json:"channels" gauge:"hub_channels" help:"Channels with subscribers or history."`
	Subscribers  N `json:"subscribers" gauge:"hub_subscribers" help:"Subscribers of all channels."`
	HistoryBytes N `json:"history_bytes" gauge:"hub_history_bytes" help:"Memory that holds the channels' history."`
	Published    N `json:"published" counter:"hub_messages_published_total" help:"Messages published."`
	Dropped      N `json:"dropped" counter:"hub_subscribers_dropped_total" help:"Subscribers that were dropped for being too slow."`
}

// HubStats is a reading of HubCounters.
type HubStats = HubCounters[uint64]
