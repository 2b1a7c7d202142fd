package config

import (
	"cmp"
	"crypto/tls"
	"net/netip"
	"time"
)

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
	// MaxRequestLine bounds the request line of HTTP/1 and the path of HTTP/2.
	MaxRequestLine int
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
	ClientCA     File // if named, clients are asked for a certificate
	// ClientAuthOptional admits a client that presents none.
	ClientAuthOptional bool
	// RefusesUnknownNames fails the handshake for a name that no certificate covers.
	RefusesUnknownNames bool
	// These have the numbers of crypto/tls. Zero and nil stand for the defaults.
	MinVersion, MaxVersion uint16
	Ciphers                []uint16
}

// Versions returns the lowest and the highest version that the listener speaks.
func (t *ListenerTLS) Versions() (least, most uint16) {
	return cmp.Or(t.MinVersion, tls.VersionTLS12), cmp.Or(t.MaxVersion, tls.VersionTLS13)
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

// ListenerTimeouts bound the waits between requests. Zero means no bound.
type ListenerTimeouts struct {
	Header time.Duration // for a whole handshake or request head
	Idle   time.Duration
}
