package verbs

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"unsafe"
)

// Listener receives connection requests. Its ports are RDMA's own, apart from TCP's.
type Listener struct {
	identifier
	address netip.AddrPort
}

// Listen listens on a device's address, or with an unspecified one on every device.
// Port 0 picks a port. At most backlog requests wait for Next.
func Listen(address netip.AddrPort, backlog int) (*Listener, error) {
	local, err := newSockaddr(address)
	if err = errors.Join(err, checkRange("backlog", backlog, 1, math.MaxInt32)); err != nil {
		return nil, err
	}
	l := new(Listener)
	if err := l.open(); err != nil {
		return nil, err
	}
	if err = rdmaBindAddr.do(l.id, uintptr(unsafe.Pointer(local))); err == nil {
		err = rdmaListen.do(l.id, uintptr(backlog))
	}
	if err != nil {
		return nil, errors.Join(explainAddress(address, err), l.Close())
	}
	l.address = at[rdmaCMID](l.id).srcAddr.addrPort()
	return l, nil
}

// Addr returns the address, with the port that was picked.
func (l *Listener) Addr() netip.AddrPort { return l.address }

// Next waits for a request. The caller accepts or rejects it, and closes it in either case.
// After [ErrDeviceRemoved] there will be no more; other errors concern one request.
func (l *Listener) Next(ctx context.Context) (*Endpoint, error) {
	var endpoint *Endpoint
	var failure error
	err := l.await(ctx, func(e event) bool {
		if e.kind == cmConnectRequest {
			endpoint, failure = adopt(e)
		}
		return e.kind == cmConnectRequest
	})
	if err != nil {
		return nil, err
	}
	return endpoint, failure
}

// adopt moves a request to a channel of its own, so that it outlives the listener.
func adopt(request event) (*Endpoint, error) {
	e := &Endpoint{privateData: request.privateData}
	err := e.openChannel()
	if err == nil {
		if err = rdmaMigrateID.do(request.id, e.channel); err != nil {
			e.closeChannel()
		}
	}
	if err != nil {
		return nil, errors.Join(err, rdmaDestroyID.do(request.id))
	}
	e.id = request.id
	e.noteAddresses()
	return e, nil
}

// Close stops listening. Endpoints that Next has returned stay open.
func (l *Listener) Close() error { return l.close(func(uintptr) error { return nil }) }
