package engine

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"syscall"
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

// An acceptor takes one socket's connections and deals them to workers. It belongs to no worker, so
// workers come and go without touching the socket.
type acceptor struct {
	listener *Listener
	index    int
	socket   syscall.RawConn
	deliver  func(*Conn)
	local    netip.AddrPort
	names    *unixNames // nil for TCP
	caughtUp bool       // the connections that were queued before we set the socket's options are taken
	warned   time.Time

	// The outcome of the last attempt.
	accepted int32
	peer     netip.AddrPort
	errno    unix.Errno
}

// newAcceptor needs the listener's mutex.
func newAcceptor(l *Listener, index int) *acceptor {
	a := &acceptor{listener: l, index: index, socket: l.sockets[index].raw, deliver: l.deliver}
	switch address := l.address.(type) {
	case *net.TCPAddr:
		a.local = address.AddrPort()
	case *net.UnixAddr:
		a.names = &unixNames{local: *address, remote: net.UnixAddr{Net: "unix", Name: "@"}}
	}
	return a
}

func (a *acceptor) run() {
	attempt := a.attempt
	for count := 1; ; count++ {
		err := a.socket.Read(attempt)
		if err == nil {
			err = a.admit()
		}
		if err != nil && !a.pause(err) {
			return
		}
		if count%acceptBurst == 0 {
			runtime.Gosched()
		}
	}
}

// attempt returns false to wait for a connection.
func (a *acceptor) attempt(socket uintptr) bool {
	a.accepted, a.peer, a.errno = acceptSocket(socket)
	a.caughtUp = a.caughtUp || a.errno == unix.EAGAIN
	return a.errno != unix.EAGAIN
}

func (a *acceptor) admit() error {
	if a.errno == unix.EINTR || a.errno == unix.ECONNABORTED {
		return nil
	} else if a.errno != 0 {
		return a.errno
	}
	c := newConn(a.accepted)
	c.accepted, c.local, c.remote, c.names = true, a.local, a.peer, a.names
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
