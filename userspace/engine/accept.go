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

	// The outcome of the last attempt.
	accepted int32
	peer     netip.AddrPort
	errno    unix.Errno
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
	attempt := a.attempt
	for count := 1; ; count++ {
		err := a.socket.raw.Control(attempt)
		if err == nil && a.errno == unix.EAGAIN {
			err, count = a.await(), 0
		} else if err == nil {
			err = a.admit()
		}
		if err != nil && !a.pause(err) {
			return
		}
		if count == acceptBurst {
			count = 0
			runtime.Gosched()
		}
	}
}

func (a *acceptor) attempt(socket uintptr) {
	a.accepted, a.peer, a.errno = acceptSocket(socket)
	a.caughtUp = a.caughtUp || a.errno == unix.EAGAIN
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

// findWatcher has the worker that the socket's index selects watch it.
func (a *acceptor) findWatcher() error {
	s := a.socket
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for {
		active := *a.listener.engine.active.Load()
		if len(active) == 0 || s.closed {
			return net.ErrClosed
		}
		w := active[a.index%len(active)]
		if w == s.watcher {
			return nil
		}
		s.unwatch()
		if watching, err := w.watchFor(a); watching {
			s.watcher = w
		} else if err != nil {
			return err
		}
	}
}

// watchFor starts to alert an acceptor, unless the worker is retiring.
func (w *worker) watchFor(a *acceptor) (watching bool, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.retiring {
		return false, nil
	}
	socket := a.socket.descriptor
	if err := w.poller.watch(socket, unix.EPOLLIN, token{slot: listeningSlot, serial: socket}); err != nil {
		return false, err
	}
	w.acceptors[socket] = a
	return true, nil
}

// unwatch needs the socket's mutex.
func (s *listeningSocket) unwatch() {
	if w := s.watcher; w != nil {
		s.watcher = nil
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.poller.unwatch(s.descriptor)
		delete(w.acceptors, s.descriptor)
		w.rouse() // It may be waiting to stop.
	}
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
