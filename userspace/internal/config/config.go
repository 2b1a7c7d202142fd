// Package config turns the operator's YAML file into checked, plain data.
//
// A Config has its defaults filled in and its inheritance resolved, and it
// survives encoding/gob unchanged, because the supervisor sends it to the
// engine. Routes share slices with their parents, so treat it as read-only.
package config

import (
	"net/netip"
	"time"
)

// Config is one whole, valid configuration.
type Config struct {
	Interfaces     []Interface
	Engine         Engine
	TrustedProxies []Prefix
	Firewall       Firewall
	Listeners      []Listener
	Balancers      []Balancer
	// Upstreams holds every upstream by name, those that a route spells as a URL too.
	Upstreams map[string]Upstream
	// Limits holds every route limit by name.
	Limits    map[string]Limit
	AccessLog AccessLog
	Metrics   Metrics

	// Warnings are findings that do not stop the configuration from being used.
	Warnings []Problem
	// Sources is the text that Parse builds this Config from.
	Sources Sources
}

// Sources is a configuration's own text.
type Sources struct {
	// Main is the main file's path as positions show it, and its key in Files.
	Main string
	// Dir is the absolute directory where the main file's relative paths start.
	Dir string
	// Files holds the main file, and each included one under its absolute path.
	Files map[string][]byte
}

// AccessLog says where requests are recorded, and how.
type AccessLog struct {
	Position Position
	Path     string   // absolute; "": off; "-": standard output
	Format   string   // "combined" or "json"
	Redact   []string // query parameters whose values are hidden
}

// Interface is a NIC that gets the XDP program.
type Interface struct {
	Position Position
	Name     string
	Mode     string // "auto", "native" or "generic"
}

// Engine holds the settings of the process that serves connections.
type Engine struct {
	Workers     int           // 0: one for each CPU the process may use
	Driver      string        // "auto", "io_uring" or "epoll"
	User        string        // "": cutwater if that user exists, else nobody
	BusyPoll    time.Duration // 0: never spin
	StopTimeout time.Duration // 0: wait for ever
	// DrainTimeout bounds an engine that another has replaced. 0: wait for ever.
	DrainTimeout time.Duration
}

// Prefix is an entry of an address list, with the line that holds it.
type Prefix struct {
	Position Position
	Prefix   netip.Prefix // masked, and never IPv4-mapped
}

// Listener accepts connections on some addresses and routes their requests.
type Listener struct {
	Position  Position
	Name      string    // unique; by default the first address
	Addresses []Address // at least one
	Protocol  string    // ProtocolHTTP, ProtocolTCP or ProtocolRPC
	// Also is as written. Config.Steered takes out the ExceptPorts, and says who wins.
	Also        []Claim
	ExceptPorts []Range
	// ProxyProtocol makes every connection start with a PROXY header.
	ProxyProtocol bool
	TLS           *ListenerTLS
	Timeouts      ListenerTimeouts
	Routes        []Route
}

// What a listener speaks. The last two are also values of Server.Protocol.
const (
	ProtocolHTTP = "http"
	ProtocolTCP  = "tcp"
	ProtocolRPC  = "rpc"
)

// Address is a place to listen on or to dial. Network and Address are the
// arguments of net.Listen or net.Dial, in one canonical spelling.
type Address struct {
	// Network is "tcp" (both families), "tcp4", "tcp6", "unix" or RDMA.
	Network string
	// Address is "host:port", ":port", an absolute path or "@abstract".
	Address string
}

// String spells the address as the file does.
func (a Address) String() string {
	switch a.Network {
	case "unix":
		return "unix:" + a.Address
	case RDMA:
		return rdmaPrefix + a.Address
	}
	return a.Address
}

// AddrPorts returns the TCP ports that a listener on a binds: none for a Unix socket
// or RDMA, and the unspecified address of each family for ":port".
func (a Address) AddrPorts() []netip.AddrPort {
	if a.IsRDMA() {
		return nil
	}
	hosts := []string{""}
	if a.Network == "tcp" {
		hosts = []string{"0.0.0.0", "[::]"}
	}
	var bound []netip.AddrPort
	for _, host := range hosts {
		if addrPort, err := netip.ParseAddrPort(host + a.Address); err == nil {
			bound = append(bound, addrPort)
		}
	}
	return bound
}

// ListenerTLS makes a listener speak TLS.
type ListenerTLS struct {
	Certificates []Certificate // at least one, unless ACME is set
	ACME         *ACME
	ClientCA     File // if named, clients must present a certificate
}

// ACME obtains certificates for a listener's hosts.
type ACME struct {
	Position  Position
	Email     string // may be empty
	Directory string // the issuer's URL; Let's Encrypt's by default
	CA        File   // verifies the issuer's own server; not named: the system's roots
	// Hosts are the names in the routes' host and sni matchers, sorted, without wildcards or addresses.
	// Those that a listed certificate covers are among them.
	Hosts []string
}

// Certificate names a PEM certificate chain and its private key.
type Certificate struct {
	Cert, Key File
}

// File is a file that the configuration names. Its content is Secrets[Path].
type File struct {
	Position Position
	Path     string // absolute; "" if no file is named
}

// Secrets holds the content of every file of Config.Files, by File.Path.
type Secrets map[string][]byte

// ListenerTimeouts bound the waits between requests. Zero means no bound.
type ListenerTimeouts struct {
	Header time.Duration // for a whole handshake or request head
	Idle   time.Duration
}

// Route is a set of matchers and either one action or a group of routes:
// exactly one of Proxy, Respond, Redirect, Files, Hub, Connect and Routes is
// set. On a tcp or rpc listener it is Proxy or Routes.
type Route struct {
	Position Position
	Name     string // may be empty
	Match    Match

	StripPrefix bool   // remove the entry of Match.Paths or Match.ExactPaths that matched
	AddPrefix   string // "" or "/like/this", as it goes on the wire, with no slash at the end

	Proxy    string // a key of Config.Upstreams
	Respond  *Respond
	Redirect *Redirect
	Files    *Files
	Hub      *Hub
	Connect  *Connect
	Routes   []Route

	// Settings already includes all that the enclosing groups set, so only the
	// deepest route that a request matches is applied to it.
	Settings
}

// Match holds a route's own matchers. Each that is not empty must hold, and
// holds if any of its entries does.
type Match struct {
	// Hosts are lower case, with no port, brackets or trailing dot.
	// "*.example.com" covers one label.
	Hosts []string
	// Paths are prefixes by whole segments: percent-decoded, with repeated
	// slashes merged and no slash at the end, except for "/" itself.
	Paths []string
	// ExactPaths are percent-decoded, with repeated slashes merged.
	ExactPaths []string
	// PathRegexps compile with package regexp, and are not anchored.
	PathRegexps []string
	Methods     []string // upper case
	From        []netip.Prefix
	// SNI holds TLS server names, written as Hosts are. Only on tcp listeners.
	SNI []string
	// RPCMethods holds method numbers. Only on rpc listeners.
	RPCMethods []Range
}

// Settings is what a route inherits from its groups.
type Settings struct {
	MaxBody         int64 // bytes; 0: no limit
	Timeouts        RouteTimeouts
	RequestHeaders  []HeaderEdit // in the order to apply them
	ResponseHeaders []HeaderEdit
	Limits          []Limit     // parent first; no name occurs twice
	Auth            []Auth      // parent first; a request must pass them all
	Errors          []ErrorPage // the child's first; the first that holds the status is sent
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
	Host        string   // the Host header
	CopyHeaders []string // from its answer to the request, as the file spells them
}

// ErrorPage is the body of some of Cutwater's own error replies.
type ErrorPage struct {
	Statuses []Range // at least one, within 400-599
	File     File
}

// Files serves a directory.
type Files struct {
	Root      string   // absolute
	Index     []string // names to try in a directory; may be empty
	Otherwise string   // "" or a key of Config.Upstreams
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

// Respond is a fixed reply.
type Respond struct {
	Status int
	Body   string
}

// Redirect is a reply that sends the client elsewhere.
type Redirect struct {
	To     Template
	Status int
}

// HeaderEdit is one change to one header.
type HeaderEdit struct {
	Operation Operation
	Name      string   // as the file spells it
	Value     Template // empty for Remove
	Statuses  []Range  // the replies it applies to; empty: all
}

// Operation says what a HeaderEdit does.
type Operation uint8

// The operations on a header.
const (
	Set    Operation = iota // replace every value
	Add                     // append a value
	Remove                  // delete every value
)

// Range is the numbers from First to Last, both included.
type Range struct {
	First, Last int
}

// Limit bounds each client's requests. Limits of one name are equal and share
// their buckets.
type Limit struct {
	Name     string // never empty
	Requests Rate
	Ban      time.Duration // 0: never ban
	BanAfter int           // refusals within a minute that earn the ban
}

// Rate is Count events in each Period, of which Burst may come at once. All
// three are positive.
type Rate struct {
	Count  int
	Period time.Duration
	Burst  int
}

// Upstream is a set of servers that can answer the same requests.
type Upstream struct {
	Position      Position
	Name          string
	Servers       []Server // at least one
	TLS           UpstreamTLS
	Balance       string  // RoundRobin, LeastRequests or Hash
	Health        *Health // nil: no probes
	ProxyProtocol int     // the version of the PROXY header to send; 0: none
}

// How an upstream chooses a server.
const (
	RoundRobin    = "round_robin"
	LeastRequests = "least_requests"
	Hash          = "hash" // of the client's address
)

// Health says how an upstream's servers are probed. Its numbers are positive.
type Health struct {
	Path           string // and query, as they go on the wire; "": only connect
	Every, Timeout time.Duration
	Fails, Passes  int // probes in a row that take a server out, and bring it back
}

// What an HTTP server speaks.
const (
	HTTP1     = "http1"
	H2C       = "h2c"
	Negotiate = "negotiate" // HTTP/2 or HTTP/1.1, by ALPN
)

// Server is one member of an upstream.
type Server struct {
	Position Position
	URL      string  // as the file spells it
	Weight   int     // at least 1
	Protocol string  // HTTP1, H2C, Negotiate (https), ProtocolTCP or ProtocolRPC
	TLS      bool    // https, tcp+tls or rpc+tls, each also with +unix or +rdma
	Address  Address // "tcp" or RDMA with "host:port", or "unix"
	// ServerName is the name to send and verify when TLS is set: the upstream's
	// server_name, or else the URL's host.
	ServerName string
	// Fallback is the "host:port" that reaches an RDMA server over TCP, or "".
	Fallback string
}

// UpstreamTLS says how to talk to an upstream's TLS servers.
type UpstreamTLS struct {
	CA          File        // not named: the system's roots
	Certificate Certificate // ours, if named
	SkipVerify  bool
}

// Template is a text with placeholders: the concatenation of its parts.
type Template []Part

// Part is a placeholder, or Text if Placeholder is Literal.
type Part struct {
	Placeholder Placeholder
	Text        string
}

// Placeholder names a fact about a request.
type Placeholder uint8

// The placeholders.
const (
	Literal   Placeholder = iota
	Client                // the derived client's address
	Scheme                // http or https
	Host                  // without the port
	Port                  // the one connected to
	Path                  // as received
	Query                 // as received, without the "?"
	URI                   // path and query, as received
	RequestID             // unique to the request
)
