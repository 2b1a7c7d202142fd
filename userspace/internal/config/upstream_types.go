package config

import (
	"time"
)

// Upstream is a set of servers that can answer the same requests.
type Upstream struct {
	Position      Position
	Name          string
	Servers       []Server // at least one
	TLS           UpstreamTLS
	Balance       string   // RoundRobin, LeastRequests or Hash
	HashKey       Template // what Hash hashes; nil, or empty once expanded: the client's address
	Sticky        *Sticky  // nil: no cookie
	RetryOn       []Range  // statuses that send a repeatable request to another server
	Health        *Health  // nil: no probes
	ProxyProtocol int      // the version of the PROXY header to send; 0: none
	// IdleTimeout is how long a connection to an HTTP server may go unused; 0: DefaultUpstreamIdle.
	IdleTimeout time.Duration
	Unpooled    bool  // each request gets a new connection
	MaxRequests int   // in flight on each server; 0: any number
	Queue       Queue // for those beyond MaxRequests
}

// Sticky keeps each client on one server by a cookie.
type Sticky struct {
	Cookie string
	Secret File // may be unnamed
}

// Queue bounds the requests that wait for a server.
type Queue struct {
	Length  int           // 0: none waits
	Timeout time.Duration // 0: none
}

// DefaultUpstreamIdle stands for an IdleTimeout of zero.
const DefaultUpstreamIdle = time.Minute

// How an upstream chooses a server.
const (
	RoundRobin    = "round_robin"
	LeastRequests = "least_requests"
	Hash          = "hash"
)

// Health says how an upstream's servers are probed. Its numbers are positive.
type Health struct {
	Path           string // and query, as they go on the wire; "": only connect
	Host           string // of a probe for Path; "": the server's own
	Every, Timeout time.Duration
	Fails, Passes  int // probes in a row that take a server out, and bring it back
}

// What a server for HTTP routes speaks.
const (
	HTTP1     = "http1"
	H2C       = "h2c"
	HTTP2     = "http2"     // over TLS, with no other choice
	Negotiate = "negotiate" // HTTP/2 or HTTP/1.1, by ALPN
	FastCGI   = "fastcgi"
)

// Server is one member of an upstream.
type Server struct {
	Position Position
	URL      string  // as the file spells it
	Weight   int     // 0: it gets no new clients
	Backup   bool    // it gets requests only when no other is up
	Protocol string  // HTTP1, H2C, HTTP2, Negotiate, FastCGI, ProtocolTCP or ProtocolRPC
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
	FollowsHost bool // a request's host takes the place of each ServerName
}
