package rig

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
)

// Host is a place to run programs and open sockets: the machine's loopback
// interface, or a private network namespace. Its modifiers return a copy.
type Host struct {
	t         T
	namespace *netlab.Host // nil on loopback
	source    netip.Addr
	wrapper   []string
	cutwater  string // in place of Binary
	nginx     string // in place of the installed one
	ordinary  bool
	narrow    bool
}

// Loopback is the machine itself, for tests that need no privilege.
func Loopback(t T) Host { return Host{t: t} }

// Inside is a private network namespace.
func Inside(t T, namespace *netlab.Host) Host { return Host{t: t, namespace: namespace} }

// From chooses the source address of connections.
func (h Host) From(source netip.Addr) Host {
	h.source = source
	return h
}

// Under starts programs through another, such as taskset.
func (h Host) Under(wrapper ...string) Host {
	h.wrapper = wrapper
	return h
}

// WithCutwater has appliances run that binary. The empty path stands for Binary.
func (h Host) WithCutwater(path string) Host {
	h.cutwater = path
	return h
}

// WithNginx chooses a build of nginx. The empty path stands for the installed one.
func (h Host) WithNginx(path string) Host {
	h.nginx = path
	return h
}

// AsOrdinaryUser starts programs as nobody, if the tests run as root.
func (h Host) AsOrdinaryUser() Host {
	h.ordinary = true
	return h
}

// Narrow gives TCP sockets small buffers and Ethernet's segments. With loopback's,
// a few hundred stalled connections take all the memory that the machine allows TCP.
func (h Host) Narrow() Host {
	h.narrow = true
	return h
}

func (h Host) prepareSocket(_, _ string, socket syscall.RawConn) (err error) {
	if !h.narrow {
		return nil
	}
	controlErr := socket.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 16<<10),
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460))
	})
	return errors.Join(controlErr, err)
}

func (h Host) do(work func() error) error {
	if h.namespace == nil {
		return work()
	}
	return h.namespace.Do(work)
}

// This process has a loopback address to itself and counts ports up from below
// the ephemeral range, so nobody takes a port between choosing and binding it.
var (
	ownLoopback = netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](250), rand.N[byte](255), 1})
	portsTaken  atomic.Uint32
)

// FreeAddress returns a loopback address and port that is free on every host.
func FreeAddress() string {
	return netip.AddrPortFrom(ownLoopback, uint16(20000+portsTaken.Add(1))).String()
}

// Dial opens a TCP connection, which the caller closes.
func (h Host) Dial(address string, timeout time.Duration) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: timeout, KeepAlive: -1, Control: h.prepareSocket}
	if h.source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(h.source, 0))
	}
	err = h.do(func() error {
		conn, err = dialer.Dial("tcp", address)
		return err
	})
	return conn, err
}

// Knock opens a connection and closes it.
func (h Host) Knock(address string, timeout time.Duration) error {
	conn, err := h.Dial(address, timeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

// IsTimeout tells silence from a refusal, a reset or an answer.
func IsTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// Listen opens a TCP listener that ends with the test.
func (h Host) Listen(address string) (listener net.Listener) {
	h.t.Helper()
	must.Succeed(h.t, h.do(func() (err error) {
		listener, err = (&net.ListenConfig{Control: h.prepareSocket}).Listen(context.Background(), "tcp", address)
		return err
	}))
	h.t.Cleanup(func() { listener.Close() })
	return listener
}

// Serve runs the handler on net/http at a free address, which it returns.
func (h Host) Serve(handler http.HandlerFunc) string {
	h.t.Helper()
	listener := h.Listen(FreeAddress())
	server := &http.Server{Handler: handler, BaseContext: func(net.Listener) context.Context { return h.t.Context() }}
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup closes it.
	h.t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}
