// Package netlab builds private networks: anonymous network namespaces joined
// by veth pairs. Nothing it makes has a name on the machine or a route out, and
// all of it vanishes with the process.
package netlab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Host is one network namespace, with its loopback interface up.
type Host struct {
	// Netlink configures the host's links, addresses and routes from any goroutine.
	Netlink *netlink.Handle

	namespace netns.NsHandle
}

// NewHost makes an empty host, which needs CAP_SYS_ADMIN and CAP_NET_ADMIN.
func NewHost() (*Host, error) {
	host := &Host{namespace: netns.None()}
	unshare := func() (err error) {
		host.namespace, err = netns.New()
		return err
	}
	err := visit(unshare, func() (err error) {
		if host.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return err
		}
		return host.Netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create a network namespace: %w", err), host.Close())
	}
	return host, nil
}

// Close lets the namespace go; it ends with its last socket and process.
func (h *Host) Close() error {
	if h.Netlink != nil {
		h.Netlink.Close()
	}
	if !h.namespace.IsOpen() {
		return nil
	}
	return h.namespace.Close()
}

// Do runs work on the calling goroutine, inside the host. Sockets that it opens
// and processes that it starts stay there. Goroutines that it starts do not.
func (h *Host) Do(work func() error) error {
	return visit(func() error { return netns.Set(h.namespace) }, work)
}

// visit moves this thread into another namespace for the length of work.
func visit(enter, work func() error) (err error) {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	if err := enter(); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if failure := netns.Set(home); failure != nil {
			// The thread stays locked, so that no other goroutine inherits it.
			err = errors.Join(err, fmt.Errorf("leave the network namespace: %w", failure))
			return
		}
		runtime.UnlockOSThread()
	}()
	return work()
}

// Listen is net.Listen inside the host.
func (h *Host) Listen(network, address string) (listener net.Listener, err error) {
	err = h.Do(func() error {
		listener, err = net.Listen(network, address)
		return err
	})
	return listener, err
}

// ListenPacket is net.ListenPacket inside the host.
func (h *Host) ListenPacket(network, address string) (conn net.PacketConn, err error) {
	err = h.Do(func() error {
		conn, err = net.ListenPacket(network, address)
		return err
	})
	return conn, err
}

// DialContext connects from inside the host.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return h.DialWith(ctx, net.Dialer{}, network, address)
}

// DialWith connects from inside the host with the dialer's settings, such as its
// source address. The address must be numeric: a resolver would run outside.
func (h *Host) DialWith(ctx context.Context, dialer net.Dialer, network, address string) (conn net.Conn, err error) {
	dialer.FallbackDelay = -1 // racing the two families would dial from other threads
	dialer.Resolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("a private network has no resolver")
	}}
	err = h.Do(func() error {
		conn, err = dialer.DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
