package stall

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A Front is where a proxy listens. HTTP/2 goes to Secure, and HTTP/1.1 to Plain.
type Front struct {
	Plain, Secure, RPC, TCP string
	Certificate             rig.Certificate
	Naming                  Naming
}

// Naming says how a proxy learns who its client is.
type Naming int

const (
	// BySource has clients connect from their own addresses.
	BySource Naming = iota
	// ByProxyHeader has every connection begin with a PROXY header.
	ByProxyHeader
	// ByForwardedFor has X-Forwarded-For in HTTP, and a PROXY header in the protocols that have no fields.
	ByForwardedFor
)

func (f Front) wantsProxyHeader(address string) bool {
	return f.Naming == ByProxyHeader || f.Naming == ByForwardedFor && (address == f.RPC || address == f.TCP)
}

// A Visitor is one IPv4 client of a Front. Unless it is named by its source, Host is the trusted proxy.
type Visitor struct {
	Front
	Host    rig.Host
	Address netip.Addr
}

// Dial connects to one of the Front's addresses. The caller closes the connection.
func (v Visitor) Dial(address string) (net.Conn, error) {
	host := v.Host
	if v.Naming == BySource {
		host = host.From(v.Address)
	}
	conn, err := host.Dial(address, rig.Patience)
	if err != nil || !v.wantsProxyHeader(address) {
		return conn, err
	}
	from, to := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if _, err := io.WriteString(conn, fmt.Sprintf("PROXY TCP4 %s %s %d %d\r\n", v.Address, to.IP, from.Port, to.Port)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// ForwardedFor is the value of each request's X-Forwarded-For, or empty if it has none.
func (v Visitor) ForwardedFor() string {
	if v.Naming != ByForwardedFor {
		return ""
	}
	return v.Address.String()
}

// head lacks the empty line at its end.
func (v Visitor) head(method, path, fields string) string {
	if client := v.ForwardedFor(); client != "" {
		fields = "X-Forwarded-For: " + client + "\r\n" + fields
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n%s", method, path, rig.ServerName, fields)
}

func (v Visitor) overHTTP2(conn net.Conn) net.Conn {
	settings := v.Certificate.Client()
	settings.NextProtos, settings.CurvePreferences = []string{"h2"}, []tls.CurveID{tls.X25519}
	return tls.Client(conn, settings)
}
