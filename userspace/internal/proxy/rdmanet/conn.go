package rdmanet

import (
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/rdma"
)

// A Conn is an RDMA connection whose bytes are counted.
type Conn struct {
	stream.Conn
	network       *Network
	remote, local netip.AddrPort
}

func (n *Network) adopt(conn net.Conn) *Conn {
	c := &Conn{Conn: stream.From(conn), network: n}
	c.remote, c.local = stream.Addresses(conn)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[c] = struct{}{}
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.network.counters.BytesReceived.Add(int64(n))
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.network.counters.BytesSent.Add(int64(n))
	return n, err
}

// ReadFrom copies through Write, which counts.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) { return stream.Copy(c, r) }

// Close implements net.Conn.
func (c *Conn) Close() error {
	err := c.Conn.Close()
	if err == nil {
		go func() {
			c.awaitRelease()
			c.forget()
		}()
	}
	return err
}

// awaitRelease waits for what a closed connection is still sending.
func (c *Conn) awaitRelease() {
	if lingering, ok := c.Conn.(*rdma.Conn); ok {
		<-lingering.Released()
	}
}

// Abort implements stream.Aborter.
func (c *Conn) Abort() error {
	defer c.forget()
	return c.Conn.Abort()
}

func (c *Conn) forget() {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	delete(c.network.open, c)
}

// Context ends when the network is aborted.
func (c *Conn) Context() context.Context { return c.network.ctx }

// RemoteAddrPort is the peer's address, which lists, bans and limits apply to.
func (c *Conn) RemoteAddrPort() netip.AddrPort { return c.remote }

// LocalAddrPort is LocalAddr as a value.
func (c *Conn) LocalAddrPort() netip.AddrPort { return c.local }
