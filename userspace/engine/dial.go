package engine

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// attemptLimit is the most time that one of a name's addresses gets while others remain to be tried.
const attemptLimit = 3 * time.Second

// DialContext connects on the network tcp, tcp4, tcp6 or unix, and returns a *Conn. It stays on the
// worker that ctx names (see Conn.Context), if any. A host name is looked up in the engine's cache, and
// its addresses are tried in order. Once it has returned, ctx has no hold on the connection.
func (e *Engine) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	switch network {
	case "tcp", "tcp4", "tcp6":
		return e.dialTCP(ctx, network, address)
	case "unix":
		return e.dialUnix(ctx, address)
	}
	return nil, dialError(network, nil, net.UnknownNetworkError(network))
}

func dialError(network string, address net.Addr, cause error) error {
	return &net.OpError{Op: "dial", Net: network, Addr: address, Err: cause}
}

func (e *Engine) dialUnix(ctx context.Context, path string) (net.Conn, error) {
	names := &unixNames{local: net.UnixAddr{Net: "unix", Name: "@"}, remote: net.UnixAddr{Net: "unix", Name: path}}
	c, err := e.startConnect(ctx, unix.AF_UNIX, &unix.SockaddrUnix{Name: path})
	if err == nil {
		c.names = names
		err = e.finishConnect(ctx, c)
	}
	if err != nil {
		return nil, dialError("unix", &names.remote, err)
	}
	return c, nil
}

// dialTCP returns the first address's error if all fail.
func (e *Engine) dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	addresses, port, err := e.resolve(ctx, network, address)
	if err != nil {
		return nil, dialError(network, nil, err)
	}
	var first error
	for i, ip := range addresses {
		target := netip.AddrPortFrom(ip, port)
		attempt, cancel := shareTime(ctx, len(addresses)-i)
		c, err := e.connectTCP(attempt, target)
		cancel()
		if err == nil {
			return c, nil
		}
		err = dialError(network, net.TCPAddrFromAddrPort(target), err)
		if ctx.Err() != nil {
			return nil, err
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// resolve returns at least one address.
func (e *Engine) resolve(ctx context.Context, network, address string) ([]netip.Addr, uint16, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, 0, err
	}
	port, err := e.options.resolver.LookupPort(ctx, network, service)
	if err != nil {
		return nil, 0, err
	}
	if host == "" {
		host = "localhost"
	}
	var addresses []netip.Addr
	if ip, err := netip.ParseAddr(host); err == nil {
		addresses = []netip.Addr{ip.Unmap()}
	} else if addresses, err = e.names.Lookup(ctx, host); err != nil {
		return nil, 0, err
	}
	if network != "tcp" {
		addresses = slices.DeleteFunc(slices.Clone(addresses), func(ip netip.Addr) bool {
			return ip.Is4() != (network == "tcp4")
		})
	}
	if len(addresses) == 0 {
		return nil, 0, &net.AddrError{Err: "no address for " + network, Addr: host}
	}
	return addresses, uint16(port), nil
}

// shareTime bounds one of the remaining attempts, so that a silent address leaves time for the others.
func shareTime(ctx context.Context, remaining int) (context.Context, context.CancelFunc) {
	if remaining == 1 {
		return ctx, func() {}
	}
	share := attemptLimit
	if deadline, ok := ctx.Deadline(); ok {
		share = min(share, time.Until(deadline)/time.Duration(remaining))
	}
	return context.WithTimeout(ctx, share)
}

func (e *Engine) connectTCP(ctx context.Context, target netip.AddrPort) (*Conn, error) {
	family, address, err := socketAddress(target)
	if err != nil {
		return nil, err
	}
	c, err := e.startConnect(ctx, family, address)
	if err != nil {
		return nil, err
	}
	c.local, c.remote = localAddrPort(c.socket), netip.AddrPortFrom(target.Addr().WithZone(""), target.Port())
	return c, e.finishConnect(ctx, c)
}

func socketAddress(target netip.AddrPort) (family int, address unix.Sockaddr, err error) {
	ip, port := target.Addr(), int(target.Port())
	if ip.Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}, nil
	}
	var zone int
	if ip.Zone() != "" {
		if zone, err = strconv.Atoi(ip.Zone()); err != nil {
			nic, err := net.InterfaceByName(ip.Zone())
			if err != nil {
				return 0, nil, err
			}
			zone = nic.Index
		}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(zone)}, nil
}

// startConnect returns a connection that has no worker yet.
func (e *Engine) startConnect(ctx context.Context, family int, address unix.Sockaddr) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := e.options.BeforeDial(ctx); err != nil {
		return nil, err
	}
	socket, err := unix.Socket(family, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	c := newConn(int32(socket))
	if family != unix.AF_UNIX {
		err = tuneTCP(socket)
	}
	if err == nil {
		err = unix.Connect(socket, address)
		if c.connecting = errors.Is(err, unix.EINPROGRESS); err == nil || c.connecting {
			return c, nil
		}
		err = os.NewSyscallError("connect", err)
	}
	closeSocket(c.socket)
	return nil, err
}

// finishConnect gives c to a worker and waits for the handshake. If it fails, c is closed.
func (e *Engine) finishConnect(ctx context.Context, c *Conn) error {
	index, ok := ctx.Value(workerKey{}).(int)
	if !ok {
		index = e.anyIndex()
	}
	connected := !c.connecting // as a Unix socket always is
	if err := e.place(c, index); err != nil || connected {
		return err
	}
	disarm := context.AfterFunc(ctx, func() { _ = c.Abort() })
	err := c.awaitConnected()
	if !disarm() {
		err = ctx.Err()
	}
	if err != nil {
		_ = c.Abort()
	}
	return err
}

// awaitConnected takes the mutex.
func (c *Conn) awaitConnected() error {
	c.lock()
	defer c.unlock()
	for c.connecting && c.err == nil && !c.closed {
		c.writer.wait()
	}
	if c.closed {
		return net.ErrClosed
	}
	if c.connecting {
		return c.err
	}
	return nil
}
