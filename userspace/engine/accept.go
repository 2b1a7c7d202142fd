package engine

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// acceptBurst is how many connections one socket may take in a turn.
	acceptBurst = 64
	// acceptPause is the wait for descriptors or memory. Connections queue in the kernel meanwhile.
	acceptPause     = 50 * time.Millisecond
	warningInterval = time.Minute
)

// An acceptor takes one socket's connections and deals them to workers. It runs in the turns of the
// worker that watches the socket. The socket's mutex guards it.
type acceptor struct {
	listener *Listener
	index    int
	socket   *listeningSocket
	handle   func(*Conn) // nil if the connections go to Accept
	local    netip.AddrPort
	names    *unixNames // nil for TCP
	caughtUp bool       // the connections that were queued before we set the socket's options are taken
	held     bool       // it takes nothing until release
	warned   time.Time
}

// newAcceptor needs the listener's mutex.
func newAcceptor(l *Listener, index int) *acceptor {
	a := &acceptor{listener: l, index: index, socket: l.sockets[index], handle: l.handle}
	switch address := l.address.(type) {
	case *net.TCPAddr:
		a.local = address.AddrPort()
	case *net.UnixAddr:
		a.names = &unixNames{local: *address, remote: net.UnixAddr{Net: "unix", Name: "@"}}
	}
	return a
}

// runAcceptors gives a burst to each acceptor that is due. It lets go of the mutex meanwhile.
func (w *worker) runAcceptors() {
	if len(w.dueAcceptors) == 0 {
		return
	}
	w.accepting, w.dueAcceptors = w.dueAcceptors, w.accepting
	w.unlock()
	for _, a := range w.accepting {
		a.run()
	}
	w.mutex.Lock()
	w.accepting = emptied(w.accepting)
}

func (a *acceptor) run() {
	s, e := a.socket, a.listener.engine
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for range acceptBurst {
		if s.closed || a.held {
			return
		}
		err := e.options.BeforeAccept()
		if err == nil {
			err = a.acceptOne()
		}
		switch {
		case errors.Is(err, unix.EAGAIN):
			a.caughtUp = true
			return
		case err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED):
			a.pause(err)
		}
	}
	a.alert()
}

func (a *acceptor) acceptOne() error {
	socket, peer, errno := acceptSocket(a.socket.descriptor)
	if errno != 0 {
		return errno
	}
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
	a.deliver(c)
	return nil
}

// deliver starts the handler, once its worker has had a chance to receive the request. A connection
// that is for Accept holds up its socket until it is taken, so that the backlog stays in the kernel.
func (a *acceptor) deliver(c *Conn) {
	l := a.listener
	if l.scoped {
		l.engine.serving.Add(1)
	}
	if a.handle != nil {
		task{conn: c, handle: a.handle}.start(afterReceives)
		return
	}
	a.held = true
	l.engine.serving.Go(func() {
		l.handOff(c)
		a.release()
	})
}

// workerIndex ties as many sockets to workers as can be shared out evenly. The rest serve each in turn.
func (a *acceptor) workerIndex() int {
	e := a.listener.engine
	workers, sockets := len(e.engaged()), int(a.listener.count.Load())
	if workers > 0 && a.index < sockets-sockets%workers {
		return a.index % workers
	}
	return e.anyIndex()
}

// pause waits out a failure.
func (a *acceptor) pause(cause error) {
	if a.held {
		return // whoever holds it releases it
	}
	a.held = true
	e := a.listener.engine
	e.acceptPauses.Add(1)
	warn := time.Since(a.warned) > warningInterval
	if warn {
		a.warned = time.Now()
	}
	e.serving.Go(func() {
		if warn {
			a.warn(cause)
		}
		select {
		case <-a.listener.done:
		case <-time.After(acceptPause):
			a.release()
		}
	})
}

func (a *acceptor) warn(cause error) {
	message := "accepting is paused"
	if errors.Is(cause, unix.EMFILE) {
		message += "; raise the limit on open files (ulimit -n, LimitNOFILE)"
	}
	a.listener.engine.options.Logger.Warn(message, "address", a.listener.address.String(), "error", cause)
}

// release takes the socket's mutex.
func (a *acceptor) release() {
	a.socket.mutex.Lock()
	defer a.socket.mutex.Unlock()
	a.held = false
	a.findWatcher()
	a.alert()
}

// alert has the watcher try the socket, since epoll tells only of new connections.
func (a *acceptor) alert() {
	if w := a.socket.watcher; w != nil {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.noteDue(a)
		w.rouse()
	}
}

// noteDue needs the worker's mutex.
func (w *worker) noteDue(a *acceptor) {
	if !slices.Contains(w.dueAcceptors, a) {
		w.dueAcceptors = append(w.dueAcceptors, a)
	}
}
