package rdma

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/cutwater/cutwater/rdma/internal/rsocket"
	"github.com/cutwater/cutwater/rdma/verbs"
)

const (
	// maxPending bounds the connections that pin memory before Accept has returned them.
	maxPending = 16
	// backlog bounds the requests in hand, and again those that wait behind them in the kernel.
	backlog = 1024
)

var handshakeTimeout = 10 * time.Second // a variable for tests

// Listen listens on "host:port". The host is an address of an RDMA device's interface, or empty
// for all devices. Port 0 picks a port.
//
// Accept returns a *Conn. When a request was refused for want of something here, such as lockable
// memory, it returns a net.Error whose Temporary method reports true, and may be called again. Any
// other error is final.
func Listen(address string) (net.Listener, error) {
	var requests *verbs.Listener
	locals, err := resolve(context.Background(), address)
	if err == nil {
		requests, err = verbs.Listen(locals[0], backlog)
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: unresolved(address), Err: err}
	}
	l := &listener{
		requests: requests, pending: make(slots, maxPending), ready: make(chan *Conn), refusals: make(chan error, 1),
	}
	l.alive, l.end = context.WithCancelCause(context.Background())
	l.workers.Go(l.run)
	return l, nil
}

type listener struct {
	requests *verbs.Listener
	alive    context.Context // its cause is Accept's final error
	end      context.CancelCauseFunc
	workers  sync.WaitGroup
	lines    lines
	pending  slots
	ready    chan *Conn
	refusals chan error // keeps one, so that a flood of requests cannot crowd out Accept's connections
}

// run holds handshakes side by side, so that one slow peer delays no other.
func (l *listener) run() {
	defer l.requests.Close()
	inHand := make(slots, backlog)
	for inHand.take(l.alive) {
		endpoint, err := l.requests.Next(l.alive)
		if errors.Is(err, verbs.ErrDeviceRemoved) {
			l.end(err)
		}
		if err != nil {
			l.report(err)
			inHand.free()
			l.pause()
			continue
		}
		l.workers.Go(func() {
			defer inHand.free()
			l.serve(endpoint)
		})
	}
}

// serve pins no memory for a request until its address has a turn.
func (l *listener) serve(endpoint *verbs.Endpoint) {
	leave, ok := l.lines.awaitTurn(l.alive, endpoint.RemoteAddr().Addr())
	if !ok {
		refuse(endpoint)
		return
	}
	if !l.pending.take(l.alive) {
		leave()
		refuse(endpoint)
		return
	}
	defer l.pending.free()
	conn := l.handshake(endpoint)
	leave()
	if conn != nil {
		l.deliver(conn)
	}
}

func refuse(endpoint *verbs.Endpoint) { _, _ = endpoint.Reject(nil), endpoint.Close() }

// pause keeps a failure that repeats from taking a processor.
func (l *listener) pause() {
	select {
	case <-time.After(10 * time.Millisecond):
	case <-l.alive.Done():
	}
}

// handshake returns nil if it fails. A failure that is the peer's is not Accept's concern.
func (l *listener) handshake(endpoint *verbs.Endpoint) *Conn {
	peer, err := rsocket.ParseHello(endpoint.PrivateData())
	if err != nil {
		refuse(endpoint)
		return nil
	}
	link, err := newDeviceLink(endpoint)
	if err != nil {
		l.report(err)
		_, _ = endpoint.Reject(nil), link.close()
		return nil
	}
	ctx, cancel := context.WithTimeout(l.alive, handshakeTimeout)
	defer cancel()
	if endpoint.Accept(ctx, link.memory.Hello().Bytes()) != nil {
		_ = link.close()
		return nil
	}
	return link.start(peer)
}

func (l *listener) deliver(conn *Conn) {
	select {
	case l.ready <- conn:
	case <-l.alive.Done():
		_ = conn.Abort()
	}
}

func (l *listener) report(err error) {
	select {
	case l.refusals <- refusal{err}:
	default:
	}
}

// A refusal is a failure that concerns one request.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }
func (refusal) Temporary() bool { return true }

func (l *listener) Accept() (net.Conn, error) {
	var err error
	select {
	case conn := <-l.ready:
		return conn, nil
	case err = <-l.refusals:
	case <-l.alive.Done():
	}
	if l.alive.Err() != nil {
		err = context.Cause(l.alive)
	}
	return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: err}
}

// Close frees the port, and resets the connections that Accept has not returned.
func (l *listener) Close() error {
	l.end(net.ErrClosed)
	l.workers.Wait()
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.requests.Addr()) }
