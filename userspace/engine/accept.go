package engine

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// acceptBurst is how many connections one socket may take before others get the CPU.
	acceptBurst = 64
	// acceptPause is the wait for descriptors or memory. Connections queue in the kernel meanwhile.
	acceptPause     = 50 * time.Millisecond
	warningInterval = time.Minute
)

// An acceptor takes one socket's connections and deals them to workers. One of them watches the
// socket for it, and when that one retires it turns to another.
type acceptor struct {
	listener *Listener
	index    int
	socket   *listeningSocket
	alerts   chan struct{}
	deliver  func(*Conn)
	local    netip.AddrPort
	names    *unixNames // nil for TCP
	caughtUp bool       // the connections that were queued before we set the socket's options are taken
	warned   time.Time
}

// newAcceptor needs the listener's mutex.
func newAcceptor(l *Listener, index int) *acceptor {
	a := &acceptor{listener: l, index: index, socket: l.sockets[index], alerts: make(chan struct{}, 1), deliver: l.deliver}
	switch address := l.address.(type) {
	case *net.TCPAddr:
		a.local = address.AddrPort()
	case *net.UnixAddr:
		a.names = &unixNames{local: *address, remote: net.UnixAddr{Net: "unix", Name: "@"}}
	}
	return a
}

func (a *acceptor) run() {
	for count := 1; ; count++ {
		socket, peer, err := a.accept()
		switch {
		case err == nil:
			err = a.admit(socket, peer)
		case errors.Is(err, unix.EAGAIN):
			a.caughtUp, count = true, 0
			err = a.await()
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ECONNABORTED):
			continue
		}
		if err != nil && !a.pause(err) {
			return
		}
		if count >= acceptBurst {
			count = 0
			runtime.Gosched()
		}
	}
}

func (a *acceptor) accept() (socket int32, peer netip.AddrPort, err error) {
	e := a.listener.engine
	e.awaitResume()
	if err := e.options.BeforeAccept(); err != nil {
		return 0, peer, err
	}
	return a.socket.accept()
}

// await returns when a connection may be waiting.
func (a *acceptor) await() error {
	if err := a.findWatcher(); err != nil {
		return err
	}
	select {
	case <-a.alerts:
		return nil
	case <-a.listener.done:
		return net.ErrClosed
	}
}

func (a *acceptor) alert() {
	select {
	case a.alerts <- struct{}{}:
	default:
	}
}

func (a *acceptor) admit(socket int32, peer netip.AddrPort) error {
	c := newConn(socket)
	c.accepted, c.local, c.remote, c.names = true, a.local, peer, a.names
	if a.local.IsValid() { // even if it names one address, since sk_lookup may steer any other here
		c.local = localAddrPort(c.socket)
	}
	if !a.caughtUp && a.names == nil {
		_ = tuneTCP(int(c.socket))
	}
	if err := a.listener.engine.place(c, a.workerIndex()); err != nil {
		return err
	}
	a.listener.engine.accepted.Add(1)
	a.deliver(c)
	return nil
}

// workerIndex ties as many sockets to workers as can be shared out evenly. The rest serve each in turn.
func (a *acceptor) workerIndex() int {
	e := a.listener.engine
	workers, sockets := len(*e.active.Load()), int(a.listener.count.Load())
	if workers > 0 && a.index < sockets-sockets%workers {
		return a.index
	}
	return e.anyIndex()
}

// pause waits out a failure, and reports whether to go on.
func (a *acceptor) pause(cause error) bool {
	select {
	case <-a.listener.done:
		return false
	default:
	}
	if errors.Is(cause, net.ErrClosed) {
		return false
	}
	_ = a.findWatcher() // A retired one is waiting to give its descriptors back. The next await reports a failure.
	e := a.listener.engine
	e.acceptPauses.Add(1)
	if time.Since(a.warned) > warningInterval {
		a.warned = time.Now()
		message := "accepting is paused"
		if errors.Is(cause, unix.EMFILE) {
			message += "; raise the limit on open files (ulimit -n, LimitNOFILE)"
		}
		e.options.Logger.Warn(message, "address", a.listener.address.String(), "error", cause)
	}
	select {
	case <-a.listener.done:
		return false
	case <-time.After(acceptPause):
		return true
	}
}
