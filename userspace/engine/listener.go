package engine

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Listener accepts the connections of one address, through either Serve or Accept. Until one of them
// is called, connections wait in the kernel. It owns a goroutine for each socket.
type Listener struct {
	engine  *Engine
	address net.Addr
	path    string // the Unix socket's file, if it is ours to remove
	done    chan struct{}
	handoff chan *Conn   // to Accept
	count   atomic.Int32 // len(sockets)

	mutex   sync.Mutex
	sockets []*listeningSocket
	deliver func(*Conn) // nil until accepting starts
	served  bool
	closed  bool
}

var errTaken = errors.New("engine: the listener is already in use by Serve or Accept")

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
	first := len(l.sockets)
	l.sockets = append(l.sockets, added...)
	l.count.Store(int32(len(l.sockets)))
	if l.deliver != nil {
		l.startAcceptors(first)
	}
	return nil
}

// Serve runs handle in a new goroutine for each connection, and closes the connection when it returns.
// A panic in it aborts that connection, and is logged and counted. Serve returns net.ErrClosed when the
// listener is closed; the handlers go on.
func (l *Listener) Serve(handle func(*Conn)) error {
	err := l.start(true, func(c *Conn) {
		l.engine.serving.Add(1)
		go l.engine.serve(c, handle)
	})
	if err != nil {
		return err
	}
	<-l.done
	return net.ErrClosed
}

func (e *Engine) serve(c *Conn, handle func(*Conn)) {
	defer e.serving.Done()
	defer c.Close()
	defer e.contain(c)
	handle(c)
}

// Accept waits for the next connection, which is a *Conn.
func (l *Listener) Accept() (net.Conn, error) {
	if err := l.start(false, l.handOff); err != nil {
		return nil, err
	}
	select {
	case c := <-l.handoff:
		return c, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

// handOff holds up its socket until Accept is called, so the backlog stays in the kernel.
func (l *Listener) handOff(c *Conn) {
	select {
	case l.handoff <- c:
	case <-l.done:
		_ = c.Abort()
	}
}

// start begins accepting. Only Accept may ask more than once.
func (l *Listener) start(serve bool, deliver func(*Conn)) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch {
	case l.closed:
		return net.ErrClosed
	case l.deliver == nil:
		l.deliver, l.served = deliver, serve
		l.startAcceptors(0)
	case serve || l.served:
		return errTaken
	}
	return nil
}

// startAcceptors needs the mutex.
func (l *Listener) startAcceptors(first int) {
	for index := first; index < len(l.sockets); index++ {
		l.engine.serving.Go(newAcceptor(l, index).run)
	}
}

// Close stops accepting. Connections that were handed out go on.
func (l *Listener) Close() error {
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
	l.engine.mutex.Lock()
	defer l.engine.mutex.Unlock()
	delete(l.engine.listeners, l)
	return nil
}
