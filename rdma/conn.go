package rdma

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/rdma/internal/rsocket"
)

// A Conn is a byte stream over one queue pair. Its methods may be called concurrently.
//
// Read returns io.EOF only if the peer said that it had finished. A connection that ends in any
// other way gives the bytes that arrived, then an error that matches syscall.ECONNRESET.
type Conn struct {
	local, remote netip.AddrPort
	stop          context.CancelFunc // makes run let go of the link
	released      chan struct{}      // closed once it has

	writing sync.Mutex // keeps each Write whole; taken before mu

	mu                          sync.Mutex
	readable, writable          sync.Cond
	readDeadline, writeDeadline deadline
	session                     *rsocket.Session
	link                        link
	down                        error // why the link may no longer be used
	closed                      bool
	watchdog                    watchdog
	onPeerGone                  func(reset bool)
	told                        departure
}

var _ stream.Conn = (*Conn)(nil)

// Read reads what has arrived, and waits only if nothing has.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(p) == 0 && !c.closed {
		return 0, nil
	}
	if err := c.awaitInput(); err != nil {
		return 0, err
	}
	n := c.session.Read(p)
	c.send()
	return n, nil
}

// WaitReadable waits, under the read deadline, until Read has a byte to return. At the end of input
// it returns the error that Read would.
func (c *Conn) WaitReadable() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitInput()
}

// Readable reports whether input, its end or a failure has arrived. It never waits.
func (c *Conn) Readable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hasInput()
}

func (c *Conn) hasInput() bool {
	return c.closed || c.down != nil || c.session.Buffered() > 0 || c.session.PeerEnding() != rsocket.Open
}

func (c *Conn) awaitInput() error {
	for ; ; c.readable.Wait() {
		switch {
		case c.closed:
			return c.failed("read", net.ErrClosed)
		case c.readDeadline.passed():
			return c.failed("read", os.ErrDeadlineExceeded)
		case c.session.Buffered() > 0:
			return nil
		case c.session.PeerEnding() != rsocket.Open:
			return io.EOF
		case c.down != nil:
			return c.failed("read", c.down)
		}
	}
}

// Write returns once p is in the send buffer. Small writes that are made while an earlier one is in
// flight leave together.
func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := 0; ; c.writable.Wait() {
		switch {
		case c.closed:
			return n, c.failed("write", net.ErrClosed)
		case c.writeDeadline.passed():
			return n, c.failed("write", os.ErrDeadlineExceeded)
		case c.session.Ending() != rsocket.Open || c.session.PeerEnding() == rsocket.Disconnected:
			return n, c.failed("write", syscall.EPIPE)
		case c.down != nil:
			return n, c.failed("write", c.down)
		}
		n += c.session.Write(p[n:])
		c.send()
		if n == len(p) {
			return n, nil
		}
	}
}

// ReadFrom writes all that r yields.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) { return stream.Copy(c, r) }

// Flush waits, under the write deadline, until the peer's device has all that was written, and the
// end of it after CloseWrite. No kernel sends on behalf of a process that has exited, so call it
// before exiting.
func (c *Conn) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.writable.Wait() {
		switch {
		case c.closed:
			return c.failed("flush", net.ErrClosed)
		case c.session.Flushed() || c.endedCleanly():
			return nil
		case c.down != nil:
			return c.failed("flush", c.down)
		case c.writeDeadline.passed():
			return c.failed("flush", os.ErrDeadlineExceeded)
		}
	}
}

// CloseWrite sends what was written, then the end of input. Reading goes on. It does not wait.
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return c.failed("close", net.ErrClosed)
	case c.down != nil && !c.endedCleanly():
		return c.failed("close", c.down)
	}
	c.session.End(rsocket.WriteClosed)
	c.send()
	c.writable.Broadcast()
	return nil
}

// Close does not wait. What was written is still sent, unless the peer takes none of it for a
// minute; then the connection is reset.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.markClosed(); err != nil {
		return err
	}
	c.session.End(rsocket.Disconnected)
	c.send()
	return nil
}

// Abort discards unsent bytes and closes the connection, so that the peer reads an error. It also
// cuts short what Close is still sending.
func (c *Conn) Abort() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(net.ErrClosed)
	return c.markClosed()
}

// Released is closed once the connection holds nothing of the device. After Close, that is when what
// was written has been delivered or given up, so a process that has closed it may then exit.
func (c *Conn) Released() <-chan struct{} { return c.released }

func (c *Conn) markClosed() error {
	if c.closed {
		return c.failed("close", net.ErrClosed)
	}
	c.closed, c.onPeerGone = true, nil
	c.session.Discard()
	c.readDeadline.clear()
	c.writeDeadline.clear()
	c.readable.Broadcast()
	c.writable.Broadcast()
	return nil
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

// SetReadDeadline bounds Read and WaitReadable, including calls that are waiting.
func (c *Conn) SetReadDeadline(t time.Time) error {
	return c.setDeadline(&c.readDeadline, t, &c.readable)
}

// SetWriteDeadline bounds Write and Flush, including calls that are waiting.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	return c.setDeadline(&c.writeDeadline, t, &c.writable)
}

func (c *Conn) setDeadline(d *deadline, t time.Time, waiters *sync.Cond) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.failed("set", net.ErrClosed)
	}
	d.set(t, waiters)
	return nil
}

// LocalAddr returns a *net.TCPAddr, since RDMA's connection manager names ends as TCP does.
func (c *Conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.local) }

// RemoteAddr returns a *net.TCPAddr.
func (c *Conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

// Context returns the background context: the connection belongs to no worker of an engine.
func (c *Conn) Context() context.Context { return context.Background() }

// Held is zero: a connection's memory is fixed, and the limit on locked memory bounds it.
func (*Conn) Held() int { return 0 }

func (c *Conn) failed(operation string, err error) error {
	return &net.OpError{Op: operation, Net: network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
