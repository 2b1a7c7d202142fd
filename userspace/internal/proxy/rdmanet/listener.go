package rdmanet

import (
	"errors"
	"net"
	"runtime/debug"
	"sync"
	"time"
)

// The pause before a listener is opened again doubles between these. It starts short because a
// replaced engine frees its addresses within moments.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
)

const warningInterval = time.Minute

// A Listener keeps one address open. While it cannot, for want of a device or because another process
// holds the port, it keeps trying.
type Listener struct {
	network *Network
	address string
	closed  chan struct{}

	mu      sync.Mutex
	current net.Listener // nil while there is a problem, and once closed
	problem error
}

// Listen makes a first attempt to open "host:port". Problem tells how that went.
func (n *Network) Listen(address string) *Listener {
	l := &Listener{network: n, address: address, closed: make(chan struct{})}
	l.current, l.problem = n.listen(address)
	return l
}

// Problem says why the listener does not accept, or is nil.
func (l *Listener) Problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.problem
}

// Start runs handle on a new goroutine for each connection, and closes the connection when it returns.
func (l *Listener) Start(handle func(*Conn)) {
	l.network.serving.Go(func() {
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			if opened := l.open(); opened != nil {
				l.fail(l.accept(opened, handle))
			}
			select {
			case <-l.closed:
				return
			case <-time.After(pause):
			}
		}
	})
}

// open returns nil if the address cannot be had yet, or the listener is closed.
func (l *Listener) open() net.Listener {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil && !l.isClosed() {
		if l.current, l.problem = l.network.listen(l.address); l.problem == nil {
			l.network.logger.Info("listening on RDMA", "address", l.address)
		}
	}
	return l.current
}

// accept returns the listener's final error.
func (l *Listener) accept(opened net.Listener, handle func(*Conn)) error {
	var warned time.Time
	for {
		conn, err := opened.Accept()
		if isRefusal(err) {
			l.network.counters.Failed.Add(1)
			if time.Since(warned) > warningInterval {
				warned = time.Now()
				l.network.logger.Warn("an RDMA client was refused", "error", err)
			}
			continue
		}
		if err != nil {
			return err
		}
		l.network.counters.Accepted.Add(1)
		c := l.network.adopt(conn)
		l.network.serving.Go(func() { l.network.serve(c, handle) })
	}
}

// isRefusal reports whether an error of Accept concerns one client, such as one that no memory could be pinned for.
func isRefusal(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Temporary()
}

func (n *Network) serve(c *Conn, handle func(*Conn)) {
	defer c.Close()
	defer func() {
		if value := recover(); value != nil {
			n.logger.Error("a panic ended a connection", "peer", c.remote, "panic", value, "stack", string(debug.Stack()))
			n.panics.Add(1)
			_ = c.Abort() // it fails only if the connection has ended anyway
		}
	}()
	handle(c)
}

// fail gives up a listener that no longer accepts, as after its device's removal.
func (l *Listener) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.current.Close()
		l.current, l.problem = nil, cause
		l.network.logger.Warn("an RDMA listener failed, and is opened again when it can be", "address", l.address, "error", cause)
	}
}

// Close frees the address. Connections that were handed out go on.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isClosed() {
		return net.ErrClosed
	}
	close(l.closed)
	opened := l.current
	if l.current = nil; opened == nil {
		return nil
	}
	return opened.Close()
}

func (l *Listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}
