package config

import (
	"net/netip"
	"time"
)

// Firewall holds the settings of the packet filter. The Observe of each feed,
// rule and limit already includes the firewall's.
type Firewall struct {
	Observe      bool // count what would be dropped, bans too, and drop nothing
	Allow, Block []Prefix
	Feeds        []Feed
	Rules        []Rule // the first that matches decides
	Limits       []SourceLimit
	Abuse        Abuse
	SYNCookies   string // "auto", "always" or "never"
	MaxBans      int
}

// Abuse says when a client that abuses a protocol is banned.
type Abuse struct {
	Ban      time.Duration // 0: never ban
	BanAfter int           // offences within a minute that earn the ban
}

// Feed is an address list that is kept in a file or at a URL.
type Feed struct {
	Position Position
	Name     string        // unique, and fit to name a file
	Source   string        // an http or https URL, or an absolute path
	Refresh  time.Duration // between downloads
	Action   string        // FeedBlock, FeedAllow or FeedTrust
	Observe  bool          // only ever set on a feed that blocks

	Format string // "": recognised from the content

	// These choose a part of a source that holds more than one list.
	Set, Column                  string
	Countries, Services, Regions []string

	KeepPrivate bool // "carve_outs: false"
	CA          File // not named: the system's roots
}

// What a feed does to the addresses on it.
const (
	FeedBlock = "block"
	FeedAllow = "allow" // exempts from block feeds, bans and limits
	FeedTrust = "trust" // as trusted_proxies
)

// Rule passes or drops packets. Each matcher that is not empty must hold, and
// holds if any of its entries does.
type Rule struct {
	Position           Position
	Name               string // unique
	Protocols          []uint8
	Ports, SourcePorts []Range
	From, To           []netip.Prefix
	Interfaces         []string
	Drop, Observe      bool
}

// SourceLimit bounds what each IPv4 address or IPv6 /64 may send.
type SourceLimit struct {
	Position  Position
	Name      string  // unique
	Protocols []uint8 // at least one
	Ports     []Range // by default the listeners'; empty for protocols that have none

	Packets, NewConnections Rate // zero: no bound
	Connections             int  // open at once; 0: no bound

	Ban      time.Duration // 0: never ban
	BanAfter int           // seconds of a minute at the limit that earn the ban
	Observe  bool
	// DefaultPorts says that Ports are the listeners', because the file names none.
	DefaultPorts bool
}
