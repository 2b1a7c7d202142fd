package stream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

var errReset = os.NewSyscallError("read", syscall.ECONNRESET)

// From returns conn itself if it has every method, and otherwise wraps it; use only the result from
// then on. Sockets lose nothing but speed. On any other connection input and the peer's departure
// are noticed only by reading, and Abort is a plain Close.
func From(conn net.Conn) Conn {
	if complete, ok := conn.(Conn); ok {
		return complete
	}
	c := &fallback{Conn: conn}
	if socket, ok := conn.(syscall.Conn); ok {
		c.socket, _ = socket.SyscallConn() // fails only if closed, which the first use reports
	}
	c.input.Source = newSource(c)
	return c
}

// Addresses returns the two ends of a TCP connection, never IPv4-mapped. Other kinds have zero ones.
func Addresses(conn net.Conn) (remote, local netip.AddrPort) {
	if c, ok := conn.(interface {
		RemoteAddrPort() netip.AddrPort
		LocalAddrPort() netip.AddrPort
	}); ok {
		return c.RemoteAddrPort(), c.LocalAddrPort()
	}
	return addrPort(conn.RemoteAddr()), addrPort(conn.LocalAddr())
}

func addrPort(address net.Addr) netip.AddrPort {
	tcp, ok := address.(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	both := tcp.AddrPort()
	return netip.AddrPortFrom(both.Addr().Unmap(), both.Port())
}

// A fallback supplies the optional methods for any net.Conn.
type fallback struct {
	net.Conn
	socket      syscall.RawConn // nil unless the connection is a socket
	input       Lookahead
	writeClosed atomic.Bool

	mu                   sync.Mutex
	onPeerGone           func(reset bool)
	ended, reset, closed bool
	watchID              int32 // zero unless the watcher has the socket
}

func (c *fallback) Read(p []byte) (int, error) { return c.input.Read(p) }
func (c *fallback) WaitReadable() error        { return c.input.WaitReadable() }
func (c *fallback) Readable() bool             { return c.input.Readable() }

// ReadFrom keeps a source that can idle from the connection's own, which would hold a buffer meanwhile.
func (c *fallback) ReadFrom(r io.Reader) (int64, error) {
	_, idles := r.(ReadWaiter)
	if own, ok := c.Conn.(io.ReaderFrom); ok && !idles {
		return own.ReadFrom(r)
	}
	return Copy(c.Conn, r)
}

func (c *fallback) Flush() error {
	if own, ok := c.Conn.(Flusher); ok {
		return own.Flush()
	}
	return nil
}

func (c *fallback) Context() context.Context {
	if own, ok := c.Conn.(Contexter); ok {
		return own.Context()
	}
	return context.Background()
}

func (*fallback) Held() int { return 0 }

func (c *fallback) CloseWrite() error {
	own, ok := c.Conn.(CloseWriter)
	if !ok {
		return errors.ErrUnsupported
	}
	c.writeClosed.Store(true)
	return own.CloseWrite()
}

func (c *fallback) Abort() error {
	c.stopWatching()
	switch own := c.Conn.(type) {
	case Aborter:
		return own.Abort()
	case interface{ SetLinger(seconds int) error }:
		_ = own.SetLinger(0) // Close reports a dead socket
	}
	return c.Conn.Close()
}

func (c *fallback) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}

func (c *fallback) OnPeerGone(f func(reset bool)) {
	c.mu.Lock()
	c.onPeerGone = f
	if c.socket != nil && c.watchID == 0 && !c.closed {
		c.watchID = sockets.add(c)
	}
	ended, reset := c.ended, c.reset
	c.mu.Unlock()
	if f != nil && (ended || reset) {
		f(reset)
	}
}

func (c *fallback) stopWatching() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchID != 0 {
		sockets.remove(c.watchID)
	}
	c.watchID, c.closed = 0, true
}

func (c *fallback) peerGone(reset bool) {
	c.mu.Lock()
	known := c.closed || c.reset || c.ended && !reset
	c.ended, c.reset = true, c.reset || reset
	f := c.onPeerGone
	c.mu.Unlock()
	if f != nil && !known {
		f(reset)
	}
}

// A source reads for a fallback's Lookahead, which lets one reader in at a time.
type source struct {
	conn *fallback
	// The system call's closure is made once, so its arguments and results pass through fields.
	receive func(fd uintptr)
	p       []byte
	n       int
	err     error
}

func newSource(conn *fallback) *source {
	s := &source{conn: conn}
	s.receive = func(fd uintptr) { s.n, s.err = syscall.Read(int(fd), s.p) }
	return s
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.conn.Conn.Read(p)
	if errors.Is(err, io.EOF) && s.wasReset() {
		err = errReset
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		s.conn.peerGone(!errors.Is(err, io.EOF))
	}
	return n, err
}

func (s *source) ReadNow(p []byte) (int, error) {
	if s.conn.socket == nil {
		return 0, nil
	}
	s.p = p
	err := s.conn.socket.Control(s.receive)
	s.p = nil
	switch {
	case err != nil:
		return 0, err
	case errors.Is(s.err, syscall.EAGAIN), errors.Is(s.err, syscall.EINTR):
		return 0, nil
	case s.err != nil:
		return 0, os.NewSyscallError("read", s.err)
	case s.n == 0 && s.wasReset():
		return 0, errReset
	case s.n == 0:
		return 0, io.EOF
	}
	return s.n, nil
}

// wasReset tells a reset from the end of input. The kernel reports a reset once, so if a write meets it
// first, reads see a plain end. But only a reset disconnects a socket whose sending side is still open.
func (s *source) wasReset() bool {
	if s.conn.socket == nil {
		return false
	}
	var err error
	_ = s.conn.socket.Control(func(fd uintptr) { _, err = syscall.Getpeername(int(fd)) }) // fails only if we closed it
	return errors.Is(err, syscall.ENOTCONN) && !s.conn.writeClosed.Load()
}
