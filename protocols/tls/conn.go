// Package tls runs crypto/tls over any connection and keeps that connection's optional methods.
//
// It differs from crypto/tls in how a session ends. Only the peer's close_notify reads as io.EOF; a
// connection that is cut reads as io.ErrUnexpectedEOF, and can still be written. Every other failure
// but a read timeout is final both ways, and is never followed by a close_notify. TLS 1.3 closes each
// direction alone. TLS 1.2 cannot, so the whole session ends within five seconds of either side's end.
package tls

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stack"
	"github.com/cutwater/cutwater/internal/stream"
)

// closeTimeout bounds the wait to send a close_notify, and the life of a half-closed TLS 1.2 session.
const closeTimeout = 5 * time.Second

// A Conn is an established session. One goroutine may read while another writes.
type Conn struct {
	session    *tls.Conn
	transport  transport
	input      stream.Lookahead
	halfCloses bool
	cutIsEnd   bool
	failure    atomic.Pointer[error]

	mu      sync.Mutex
	closing *time.Timer // ends a half-closed TLS 1.2 session
}

var _ stream.Conn = (*Conn)(nil)

// Server answers a handshake, which ctx bounds. It owns conn from now on, and closes it on failure.
func Server(ctx context.Context, conn net.Conn, config *tls.Config) (*Conn, error) {
	return establish(ctx, conn, config, tls.Server)
}

// Client makes a handshake, which ctx bounds. It owns conn from now on, and closes it on failure.
func Client(ctx context.Context, conn net.Conn, config *tls.Config) (*Conn, error) {
	return establish(ctx, conn, config, tls.Client)
}

func establish(ctx context.Context, conn net.Conn, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	c := &Conn{transport: transport{Conn: stream.From(conn)}}
	c.session = side(&c.transport, config)
	c.input.Source = (*plaintext)(c)

	// A handshake needs a deep stack, which the caller's goroutine would keep while it idles.
	var err error
	panicked := make(chan any)
	go func() {
		defer func() { panicked <- recover() }()
		stack.Reserve[[24 << 10]byte]()
		err = c.session.HandshakeContext(ctx)
		c.halfCloses = c.session.ConnectionState().Version >= tls.VersionTLS13
	}()
	if value := <-panicked; value != nil {
		c.transport.Close()
		panic(value)
	}
	if err != nil {
		c.transport.Close()
		return nil, err
	}
	return c, nil
}

// ConnectionState describes the session.
func (c *Conn) ConnectionState() tls.ConnectionState { return c.session.ConnectionState() }

// TakeCutForEnd makes a connection that is cut read as io.EOF, as it would without TLS. It suits a
// session whose peer is not verified. Call it before the first read.
func (c *Conn) TakeCutForEnd() { c.cutIsEnd = true }

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) { return c.input.Read(p) }

// WaitReadable waits, under the read deadline, until Read has a byte or an error to return.
func (c *Conn) WaitReadable() error { return c.input.WaitReadable() }

// Readable reports whether data, its end or a failure has arrived. Session tickets, key updates and
// half a record do not count.
func (c *Conn) Readable() bool { return c.input.Readable() }

// Park implements stream.Parker. Half a record, or one without data, may run f early.
func (c *Conn) Park(f func()) bool { return !c.Readable() && stream.Park(c.transport.Conn, f) }

// Write implements net.Conn.
func (c *Conn) Write(p []byte) (int, error) {
	if failure := c.failure.Load(); failure != nil {
		return 0, *failure
	}
	n, err := c.session.Write(p)
	if err != nil && !c.transport.writeClosed.Load() {
		c.fail(err)
	}
	return n, err
}

// ReadFrom implements io.ReaderFrom.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) { return stream.Copy(c, r) }

// Flush waits, under the write deadline, until the kernel has all that was written.
func (c *Conn) Flush() error { return c.transport.Flush() }

// CloseWrite sends close_notify under the write deadline, then ends the transport's sending side.
func (c *Conn) CloseWrite() error {
	if failure := c.failure.Load(); failure != nil {
		return *failure
	}
	c.halfClosed()
	if err := c.session.CloseWrite(); err != nil {
		c.fail(err)
		return err
	}
	return c.transport.closeWrite()
}

// Close sends close_notify, unless the session has failed, and closes the transport.
func (c *Conn) Close() error {
	defer c.stopClosing()
	if c.failure.Load() != nil {
		return c.transport.Close()
	}
	_ = c.SetWriteDeadline(time.Now().Add(closeTimeout)) // Close reports a dead connection
	return c.session.Close()
}

// Abort resets the transport without a close_notify. It never blocks.
func (c *Conn) Abort() error {
	c.fail(net.ErrClosed)
	c.stopClosing()
	return c.transport.Abort()
}

func (c *Conn) fail(err error) { c.failure.CompareAndSwap(nil, &err) }

// halfClosed gives a TLS 1.2 session its last seconds. It then ends without another close_notify,
// because what was still being sent is not complete.
func (c *Conn) halfClosed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.halfCloses && c.closing == nil {
		c.closing = time.AfterFunc(closeTimeout, func() { c.transport.Close() })
	}
}

func (c *Conn) stopClosing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing != nil {
		c.closing.Stop()
	}
}

// OnPeerGone replaces the function that is told when the transport's peer stops sending or resets.
// It must not block. A close_notify alone is seen only by reading.
func (c *Conn) OnPeerGone(f func(reset bool)) { c.transport.OnPeerGone(f) }

// Context returns the transport's context.
func (c *Conn) Context() context.Context { return c.transport.Context() }

// Held implements stream.Holder.
func (c *Conn) Held() int { return c.transport.Held() }

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.transport.LocalAddr() }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.transport.RemoteAddr() }

// LocalAddrPort is LocalAddr as a value: never IPv4-mapped, and zero unless the transport is TCP.
func (c *Conn) LocalAddrPort() netip.AddrPort {
	_, local := stream.Addresses(c.transport.Conn)
	return local
}

// RemoteAddrPort is RemoteAddr as a value: never IPv4-mapped, and zero unless the transport is TCP.
func (c *Conn) RemoteAddrPort() netip.AddrPort {
	remote, _ := stream.Addresses(c.transport.Conn)
	return remote
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error { return c.transport.SetDeadline(t) }

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.transport.SetReadDeadline(t) }

// SetWriteDeadline implements net.Conn. A write that times out ends the session.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.transport.Conn.SetWriteDeadline(t) }

// plaintext is a Conn as the source of its own look-ahead, which lets one reader in at a time.
type plaintext Conn

func (p *plaintext) Read(b []byte) (int, error) {
	c := (*Conn)(p)
	n, err := c.session.Read(b)
	// crypto/tls reads only when it has no whole record, and returns all of a record that fits.
	c.transport.drained = 0 < n && n < len(b) && !c.transport.several
	switch {
	case err == nil:
	case errors.Is(err, errNothingYet):
		err, c.transport.drained = nil, true
	case errors.Is(err, errCut) && c.cutIsEnd:
		err = io.EOF
	case errors.Is(err, errCut):
		err = io.ErrUnexpectedEOF
	case errors.Is(err, io.EOF):
		c.halfClosed()
	case !errors.Is(err, os.ErrDeadlineExceeded):
		c.fail(err)
	}
	return n, err
}

func (p *plaintext) ReadNow(b []byte) (int, error) {
	if p.transport.drained && !p.transport.Readable() {
		return 0, nil // crypto/tls would allocate to find that out
	}
	p.transport.impatient = true
	n, err := p.Read(b)
	p.transport.impatient = false
	return n, err
}
