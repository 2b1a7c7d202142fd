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
	"net"
)

// Listen listens on "host:port". The host is an address of an RDMA device's interface, or empty
// for all devices. Accept returns a *Conn.
func Listen(address string) (net.Listener, error) {
	listener, err := listen(address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: unresolved(address), Err: err}
	}
	return listener, nil
}

// Dial connects to "host:port" and returns a *Conn. The context bounds connecting only.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: unresolved(address), Err: err}
	}
	return conn, nil
}

const network = "rdma"

// unresolved is an address as the caller wrote it, for errors.
type unresolved string

func (unresolved) Network() string  { return network }
func (u unresolved) String() string { return string(u) }
