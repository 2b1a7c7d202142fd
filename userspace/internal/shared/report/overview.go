package report

import (
	"net/netip"
	"time"
)

const (
	// OverLimitWindow is how long after a refusal its source counts as over the limit.
	OverLimitWindow = 5 * time.Second
	// MaxOverLimit bounds Overview.OverLimit.
	MaxOverLimit = 256
	// ReasonRequests is a route's limit, which only the engine applies.
	ReasonRequests = "requests"
)

// Overview is one reading of all that `top` shows. Its size does not grow with the bans or the traffic.
type Overview struct {
	Status Status `json:"status"`
	Stats  Stats  `json:"stats"`
	Upstreams
	// OverLimit is sorted by source.
	OverLimit []OverLimit `json:"over_limit"`
	Bans      BanSummary  `json:"bans"`
}

// OverLimit says that a limit has just refused a source or, if Observed, would have.
type OverLimit struct {
	// Source is an IPv4 address or an IPv6 /64.
	Source netip.Prefix `json:"source"`
	Limit  string       `json:"limit"`
	// Reason is ReasonRequests or a key of Stats.Drops.
	Reason   string `json:"reason"`
	Observed bool   `json:"observed"`
}

// BanSummary stands for a list of bans of any length.
type BanSummary struct {
	Count    int `json:"count"`
	Capacity int `json:"capacity"`
	// Recent holds those of the last bans made that are still in force, newest first.
	Recent []Ban `json:"recent"`
}
