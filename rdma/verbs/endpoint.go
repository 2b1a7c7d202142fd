package verbs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The most private data that each message of the handshake carries, in bytes.
const (
	MaxConnectData = 56
	MaxAcceptData  = 196
	MaxRejectData  = 148
)

const (
	resolveMilliseconds = 5000
	// The most that verbs allows. For a peer that has no receive posted, it means for ever.
	retries = 7
)

// Endpoint is one end of a connection, from before it is made until it is closed.
type Endpoint struct {
	identifier
	local, remote netip.AddrPort

	// Guarded by the identifier's lock.
	pair        *QueuePair
	privateData []byte
}

// Resolve finds the device and the route that lead to remote. It does not contact the listener.
func Resolve(ctx context.Context, remote netip.AddrPort) (*Endpoint, error) {
	target, err := newSockaddr(remote)
	if err != nil {
		return nil, err
	}
	e := new(Endpoint)
	if err := e.open(); err != nil {
		return nil, err
	}
	err = e.step(ctx, cmAddrResolved, func(id uintptr) error {
		return rdmaResolveAddr.do(id, 0, uintptr(unsafe.Pointer(target)), resolveMilliseconds)
	})
	if err == nil {
		err = e.step(ctx, cmRouteResolved, func(id uintptr) error { return rdmaResolveRoute.do(id, resolveMilliseconds) })
	}
	if err != nil {
		return nil, errors.Join(explainAddress(remote.Addr(), err), e.Close())
	}
	e.noteAddresses()
	return e, nil
}

func (e *Endpoint) noteAddresses() {
	id := at[rdmaCMID](e.id)
	e.local, e.remote = id.srcAddr.addrPort(), id.dstAddr.addrPort()
}

// LocalAddr returns this end's address.
func (e *Endpoint) LocalAddr() netip.AddrPort { return e.local }

// RemoteAddr returns the peer's address.
func (e *Endpoint) RemoteAddr() netip.AddrPort { return e.remote }

// PrivateData returns what the peer passed to Connect or, once Connect
// has returned, to Accept. The transport pads it with zeros.
func (e *Endpoint) PrivateData() []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.privateData
}

// NewDomain makes a domain on the endpoint's device. It may serve other endpoints
// on that device too, and is closed apart from them, before or after.
func (e *Endpoint) NewDomain() (domain *Domain, err error) {
	err = e.withID(func(id uintptr) error {
		domain, err = newDomain(at[rdmaCMID](id).verbs)
		return err
	})
	return domain, err
}

// Connect connects an endpoint from [Resolve], which has its queue pair. A refusal
// is a [*RejectedError]. After any error, the endpoint can only be closed.
func (e *Endpoint) Connect(ctx context.Context, privateData []byte) error {
	return e.establish(ctx, rdmaConnect, privateData, MaxConnectData)
}

// Accept accepts an endpoint from [Listener.Next], which has its queue pair, and waits for the peer to confirm.
func (e *Endpoint) Accept(ctx context.Context, privateData []byte) error {
	return e.establish(ctx, rdmaAccept, privateData, MaxAcceptData)
}

func (e *Endpoint) establish(ctx context.Context, start *function, privateData []byte, limit int) error {
	if err := checkRange("the private data's length", len(privateData), 0, limit); err != nil {
		return err
	}
	return e.step(ctx, cmEstablished, func(id uintptr) error {
		if at[rdmaCMID](id).qp == 0 {
			return invalid("the endpoint has no queue pair")
		}
		var pinner runtime.Pinner
		defer pinner.Unpin()
		parameters := rdmaConnParam{
			responderResources: rdmaMaxDepth, initiatorDepth: rdmaMaxDepth, retryCount: retries, rnrRetryCount: retries,
		}
		if len(privateData) > 0 {
			pinner.Pin(&privateData[0])
			parameters.privateData, parameters.privateDataLen = addressOf(&privateData[0]), uint8(len(privateData))
		}
		return start.do(id, uintptr(unsafe.Pointer(&parameters)))
	})
}

// Reject refuses an endpoint from [Listener.Next].
func (e *Endpoint) Reject(privateData []byte) error {
	if err := checkRange("the private data's length", len(privateData), 0, MaxRejectData); err != nil {
		return err
	}
	return e.withID(func(id uintptr) error {
		return rdmaReject.do(id, uintptr(unsafe.Pointer(unsafe.SliceData(privateData))), uintptr(len(privateData)))
	})
}

// Wait sleeps until the connection ends, and returns why: [ErrDisconnected], [ErrDeviceRemoved], or the error of ctx
// or of Close. Call it after Connect or Accept has returned. Only while it runs is the peer's disconnection
// answered, which flushes the posted requests. A peer that loses power is noticed only by sending to it.
func (e *Endpoint) Wait(ctx context.Context) error {
	return e.await(ctx, func(event event) bool {
		e.note(event)
		return false
	})
}

// step starts a step of the handshake and waits for the event that ends it.
func (e *Endpoint) step(ctx context.Context, wanted int32, start func(id uintptr) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := e.withID(start); err != nil {
		return err
	}
	return e.await(ctx, func(event event) bool {
		e.note(event)
		return event.kind == wanted
	})
}

func (e *Endpoint) note(event event) {
	switch event.kind {
	case cmEstablished:
		if e.privateData == nil {
			e.privateData = event.privateData
		}
	case cmConnectResponse: // librdmacm turns it into cmEstablished if there is a queue pair
		e.ended = fmt.Errorf("the queue pair was closed while connecting: %w", net.ErrClosed)
	case cmDisconnected:
		_ = rdmaDisconnect.do(e.id) // the answer; it fails if this side was first
		e.ended = ErrDisconnected
	case cmRejected:
		e.ended = &RejectedError{int(event.status), event.privateData}
	case cmAddrError, cmRouteError:
		e.ended = fmt.Errorf("no RDMA route: %w", event.errno())
	case cmConnectError, cmUnreachable:
		e.ended = fmt.Errorf("the RDMA handshake failed: %w", event.errno())
	}
}

// errno reads the status, which is a negated error number or the transport's own code.
func (e event) errno() unix.Errno {
	if e.status < 0 {
		return unix.Errno(-e.status)
	}
	return unix.EHOSTUNREACH
}

// Disconnect ends the connection at once. Requests still posted complete with [StatusFlushed].
func (e *Endpoint) Disconnect() error {
	return e.withID(func(id uintptr) error {
		if errors.Is(e.ended, ErrDisconnected) {
			return nil
		}
		return rdmaDisconnect.do(id)
	})
}

// Close closes the queue pair, if there is one, and then the endpoint.
func (e *Endpoint) Close() error {
	e.mu.Lock()
	pair := e.pair
	e.mu.Unlock()
	if pair != nil {
		if err := pair.Close(); err != nil {
			return err
		}
	}
	return e.close(func(id uintptr) error {
		if at[rdmaCMID](id).qp != 0 {
			return fmt.Errorf("the endpoint is %w by a queue pair made while it was closing", ErrBusy)
		}
		return nil
	})
}
