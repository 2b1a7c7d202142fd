package engine

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Listener accepts the connections of one address, through one of Serve, Dispatch and Accept.
// Until that is called, connections wait in the kernel.
type Listener struct {
	engine  *Engine
	address net.Addr
	path    string // the Unix socket's file, if it is ours to remove
	done    chan struct{}
	handoff chan *Conn   // to Accept
	count   atomic.Int32 // len(sockets)

	mutex     sync.Mutex
	sockets   []*listeningSocket
	acceptors []*acceptor // one for each socket, once accepting has started
	handle    func(*Conn) // nil for Accept
	scoped    bool        // the connections end with their handlers
	closed    bool
}

var errTaken = errors.New("engine: the listener is already in use by Serve, Dispatch or Accept")

func (e *Engine) newListener(originals []syscall.Conn, path string) (*Listener, error) {
	sockets, err := duplicateAll(originals, nil)
	if err != nil {
		return nil, err
	}
	l := &Listener{
		engine: e, address: sockets[0].address, path: path, sockets: sockets,
		done: make(chan struct{}), handoff: make(chan *Conn),
	}
	l.count.Store(int32(len(sockets)))
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.stopping {
		closeAll(sockets)
		return nil, net.ErrClosed
	}
	e.listeners[l] = struct{}{}
	return l, nil
}

// Addr returns a *net.TCPAddr or a *net.UnixAddr.
func (l *Listener) Addr() net.Addr { return l.address }

// Add adopts more sockets that listen on the same address.
func (l *Listener) Add(sockets ...*os.File) error {
	added, err := duplicateAll(asConns(sockets), l.address)
	if err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.closed {
		closeAll(added)
		return net.ErrClosed
	}
	l.sockets = append(l.sockets, added...)
	l.count.Store(int32(len(l.sockets)))
	if l.acceptors != nil {
		l.startAcceptors()
	}
	return nil
}

// Serve runs handle for each connection, concurrently, and closes the connection when it returns.
// A panic in it aborts that connection, and is logged and counted. Serve returns net.ErrClosed when the
// listener is closed; the handlers go on.
func (l *Listener) Serve(handle func(*Conn)) error {
	e := l.engine
	return l.serve(true, func(c *Conn) {
		defer e.serving.Done()
		defer c.Close()
		defer e.contain(c)
		handle(c)
	})
}

// Dispatch is Serve, but a connection outlives its handler, which must see that it is closed. With
// Conn.AfterReadable, an idle connection then needs no goroutine.
func (l *Listener) Dispatch(handle func(*Conn)) error { return l.serve(false, handle) }

func (l *Listener) serve(scoped bool, handle func(*Conn)) error {
	if err := l.start(handle, scoped); err != nil {
		return err
	}
	<-l.done
	return net.ErrClosed
}

// Accept waits for the next connection, which is a *Conn.
func (l *Listener) Accept() (net.Conn, error) {
	if err := l.start(nil, false); err != nil {
		return nil, err
	}
	select {
	case c := <-l.handoff:
		return c, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *Listener) handOff(c *Conn) {
	select {
	case l.handoff <- c:
	case <-l.done:
		_ = c.Abort()
	}
}

// start begins accepting. Only Accept may ask more than once.
func (l *Listener) start(handle func(*Conn), scoped bool) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch {
	case l.closed:
		return net.ErrClosed
	case l.acceptors == nil:
		l.handle, l.scoped = handle, scoped
		l.engine.serving.Add(1)
		l.startAcceptors()
	case handle != nil || l.handle != nil:
		return errTaken
	}
	return nil
}

// startAcceptors needs the mutex.
func (l *Listener) startAcceptors() {
	for index := len(l.acceptors); index < len(l.sockets); index++ {
		l.acceptors = append(l.acceptors, newAcceptor(l, index))
	}
	l.findWatchers()
}

// findWatchers needs the mutex.
func (l *Listener) findWatchers() {
	for _, a := range l.acceptors {
		a.socket.mutex.Lock()
		a.findWatcher()
		a.socket.mutex.Unlock()
	}
}

// Close stops accepting. Connections that were handed out go on.
func (l *Listener) Close() error {
	if err := l.closeSockets(); err != nil {
		return err
	}
	l.engine.mutex.Lock()
	defer l.engine.mutex.Unlock()
	delete(l.engine.listeners, l)
	return nil
}

func (l *Listener) closeSockets() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	l.closed = true
	if l.path != "" {
		_ = os.Remove(l.path)
	}
	close(l.done)
	closeAll(l.sockets)
	if l.acceptors != nil {
		l.engine.serving.Done()
	}
	return nil
}
