// Package rdma carries byte streams over RDMA, as a net.Listener and a net.Conn.
//
// Streams speak the wire protocol of rdma-core's rsocket, so rstream and programs under
// librspreload are peers too. Nothing is encrypted: use a trusted fabric, or TLS on top.
//
// rdma-core's libraries are opened on first use. In a build with the tag nordma, Listen and Dial
// return an error that says so.
package rdma

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

const network = "rdma"

// unresolved is an address as the caller wrote it, for errors.
type unresolved string

func (unresolved) Network() string  { return network }
func (u unresolved) String() string { return string(u) }

// resolve returns at least one address. An empty host stands for every address.
func resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the port %q is not a number from 0 to 65535", service)
	}
	if host == "" {
		host = "::"
	}
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(literal.Unmap(), uint16(port))}, nil
	}
	hosts, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addresses := make([]netip.AddrPort, len(hosts))
	for index, found := range hosts {
		addresses[index] = netip.AddrPortFrom(found.Unmap(), uint16(port))
	}
	return addresses, err
}
