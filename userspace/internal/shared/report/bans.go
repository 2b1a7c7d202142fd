package report

import (
	"iter"
	"net/netip"
	"time"
)

// Scope says what a ban keeps its source away from.
type Scope string

// The scopes of a ban.
const (
	ScopeHost    Scope = "host"    // every port of the host
	ScopeService Scope = "service" // only our own listeners
)

// The origins that Cutwater itself gives to bans.
const (
	OriginManual = "manual"
	OriginLimit  = "limit"
	OriginAbuse  = "abuse"
)

// Ban is one origin's ban on one prefix.
type Ban struct {
	Prefix  netip.Prefix `json:"prefix"`
	Scope   Scope        `json:"scope"`
	Reason  string       `json:"reason"`
	Origin  string       `json:"origin"`
	Created time.Time    `json:"created"`
	Expires *time.Time   `json:"expires"` // nil: until unbanned
	// Automatic says that a client's own behaviour earned the ban. Only one with ScopeService can be.
	Automatic bool `json:"automatic,omitempty"`
	// Node names the node that made the ban, and is empty if this one did.
	Node string `json:"node,omitempty"`
}

// Bans lists the bans in force, by prefix and then origin.
type Bans struct {
	Bans []Ban `json:"bans"`
}

// BanRequest asks for all of its bans or none.
type BanRequest struct {
	// Bans need only a Prefix: the scope defaults to ScopeHost, the origin to
	// OriginManual and the time of creation to now.
	// An error among them ends the request, and is returned.
	Bans iter.Seq2[Ban, error]
	// Force allows a ban that covers the host's own addresses, its gateways or Protected.
	Force bool
	// Protected holds the caller's own SSH peers.
	Protected []netip.Addr
}

// EachBan returns these bans as a BanRequest takes them.
func EachBan(bans ...Ban) iter.Seq2[Ban, error] {
	return func(yield func(Ban, error) bool) {
		for _, ban := range bans {
			if !yield(ban, nil) {
				return
			}
		}
	}
}

// BanResult is the answer to a BanRequest.
type BanResult struct {
	// Banned counts the bans that were recorded.
	Banned int `json:"banned"`
	// Notes are sentences for the operator, such as that a ban has no effect.
	Notes []string `json:"notes"`
}

// UnbanRequest asks to lift the bans on exactly one prefix, or all bans.
type UnbanRequest struct {
	// Prefix, if it is one IPv6 address, also names the automatic bans on its /64.
	Prefix netip.Prefix `json:"prefix"`
	All    bool         `json:"all"`
	// Origin, if set, leaves the bans of other origins alone.
	Origin string `json:"origin"`
}

// UnbanResult is the answer to an UnbanRequest.
type UnbanResult struct {
	// Lifted counts the bans that were lifted.
	Lifted int `json:"lifted"`
	// Remaining lists the bans that still cover the prefix.
	Remaining []Ban `json:"remaining"`
}
