package rdma

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/cutwater/cutwater/rdma/internal/rsocket"
	"github.com/cutwater/cutwater/rdma/verbs"
)

// Dial connects to "host:port" and returns a *Conn. It tries a name's addresses in turn. The context
// bounds connecting only.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	remotes, err := resolve(ctx, address)
	if err == nil && remotes[0].Addr().IsUnspecified() {
		remotes, err = nil, errors.New("the host must be an address on an RDMA fabric")
	}
	for _, remote := range remotes {
		conn, dialErr := dial(ctx, remote)
		if dialErr == nil {
			return conn, nil
		}
		err = cmp.Or(err, dialErr)
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: unresolved(address), Err: err}
}

func dial(ctx context.Context, remote netip.AddrPort) (*Conn, error) {
	endpoint, err := verbs.Resolve(ctx, remote)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	l, err := newDeviceLink(endpoint)
	if err == nil {
		err = endpoint.Connect(ctx, l.memory.Hello().Bytes())
	}
	var peer rsocket.Hello
	if err == nil {
		peer, err = rsocket.ParseHello(endpoint.PrivateData())
	}
	if err != nil {
		_ = l.close() // the first failure is the one to tell
		return nil, err
	}
	return l.start(peer), nil
}
