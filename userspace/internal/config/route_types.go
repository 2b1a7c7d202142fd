package config

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// Route is a set of matchers and either one action or a group of routes:
// exactly one of the fields from Proxy to Routes is set.
// On a tcp or rpc listener it is Proxy or Routes.
type Route struct {
	Position Position
	Name     string // may be empty
	Match    match.Set

	ForceGet    bool     // the upstream gets GET or HEAD, with no body
	StripPrefix bool     // remove the entry of Match.Paths or Match.ExactPaths that matched
	AddPrefix   string   // "" or "/like/this", as it goes on the wire, with no slash at the end
	Rewrite     Template // nil, or the target that the action gets

	Proxy    string // a key of Config.Upstreams
	Respond  *Respond
	Redirect *Redirect
	Files    *Files
	PHP      *PHP
	Hub      *Hub
	Connect  *Connect
	Reroute  bool
	Routes   []Route

	// Settings already includes all that the enclosing groups set, so only the
	// deepest route that a request matches is applied to it.
	Settings
}

// Settings is what a route inherits from its groups.
type Settings struct {
	MaxBody         int64 // bytes; 0: no limit
	Buffer          Buffering
	Timeouts        RouteTimeouts
	RequestHeaders  []HeaderEdit // in the order to apply them
	ResponseHeaders []HeaderEdit
	Allow           [][]netip.Prefix // parent first; a client must be in each list
	Limits          []Limit          // parent first; no name occurs twice
	Auth            []Auth           // parent first; a request must pass them all
	Errors          []ErrorPage      // the child's first; the first that holds the status is sent
	Internal        bool             // only X-Accel-Redirect leads here
	KeepLocation    bool             // one that names the upstream is not mended
	Compress        bool
	NoAccessLog     bool
	WebSocket       WebSocket
	MaxMessage      int64 // bytes in an RPC payload: 1 to 16 MiB
}

// WebSocket bounds what a client sends on one WebSocket connection.
type WebSocket struct {
	MaxMessage int64 // bytes; 0: no limit
	Messages   Rate  // the zero Rate: no limit
}

// Hub holds subscribers, and passes on to them what an application publishes.
type Hub struct {
	PublishToken File // always named; see Token
	History      int  // messages that a topic keeps
	// Origins are those whose pages may subscribe, as a browser's Origin header spells
	// them: lower case, with no default port. Empty: only the request's own host; "*": any.
	Origins []string
}

// Connect opens tunnels for CONNECT requests.
type Connect struct {
	Allow []ConnectTarget // at least one
}

// ConnectTarget is where a tunnel may lead: exactly one of Host and Prefix is set.
type ConnectTarget struct {
	Host   string       // a name or "*.name", as in Match.Hosts, or "*"; never an address
	Prefix netip.Prefix // masked, and never IPv4-mapped
	Ports  Range
}

// Auth is one check of who sends a request: exactly one of its fields is set.
type Auth struct {
	Basic   *BasicAuth
	Forward *ForwardAuth
}

// BasicAuth asks for a password.
type BasicAuth struct {
	File  File   // for htpasswd.Parse
	Realm string // printable ASCII with no quote or backslash
}

// ForwardAuth asks another server whether a request may pass.
type ForwardAuth struct {
	Upstream    string   // a key of Config.Upstreams
	Target      string   // path and query, as they go on the wire
	Host        string   // the Host header, or RoutedHost or ReceivedHost
	OmitHeaders []string // from the subrequest
	CopyHeaders []string // from its answer to the request, as the file spells them
	SignIn      Template // nil, or where a 401 sends the client
}

// RouteTimeouts bound one exchange. Zero means no bound.
type RouteTimeouts struct {
	Connect  time.Duration
	Response time.Duration // from the upload's end to the reply's head
	Stall    time.Duration // silence both ways
	// StreamStall replaces Stall on upgraded connections and event streams. It
	// differs only by its longer default: the key "stall" sets both.
	StreamStall time.Duration
}

// EveryField is the Name of the Remove that drops all of a client's fields.
const EveryField = "*"

// HeaderEdit is one change to one header.
type HeaderEdit struct {
	Operation Operation
	Name      string   // as the file spells it
	Value     Template // empty for Remove
	Statuses  []Range  // the replies it applies to; empty: all
	From      string   // for Replace: compiles with package regexp
}

// Operation says what a HeaderEdit does.
type Operation uint8

// The operations on a header.
const (
	Set     Operation = iota // replace every value
	Add                      // append a value
	Remove                   // delete every value
	Replace                  // in each value, put Value in place of the first match of From
)

// Limit bounds each client's requests. Limits of one name are equal and share
// their buckets.
type Limit struct {
	Name       string        // never empty
	Requests   Rate          // zero: any rate
	Concurrent int           // requests under way; 0: any number
	Ban        time.Duration // 0: never ban
	BanAfter   int           // refusals within a minute that earn the ban; 0: more than a browser causes
}

// Rate is Count events in each Period, of which Burst may come at once. All
// three are positive.
type Rate struct {
	Count  int
	Period time.Duration
	Burst  int
}
