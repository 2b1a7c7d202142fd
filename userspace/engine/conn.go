package engine

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/stream"
)

var _ stream.Conn = (*Conn)(nil)

// A Conn is a TCP or Unix stream connection. Its methods may be called from any goroutine, also after
// Close.
type Conn struct {
	// Unexported methods need the worker's mutex unless they say otherwise.
	owner         atomic.Pointer[worker]
	socket        int32
	token         token
	accepted      bool
	held          atomic.Uint32
	local, remote netip.AddrPort
	names         *unixNames // nil for TCP

	reader, writer gate
	alarm          atomic.Int64 // the instant of its alarm

	// The worker's mutex guards the rest.
	worker     *worker // the owner
	alarmPlace int32   // in the worker's queue; zero if it has none
	checked    instant // deadlines up to here have passed
	input
	output
	ending
	burst
	inflow     *splice // writes to this connection
	outflow    *splice // reads from it, in place of receives
	err        error   // the first failure
	onPeerGone func(reset bool)
	heard      uint32 // the serial of the last period in which it had an event
	counted    uint32 // likewise, of the last interval
	pinned     bool   // it relays for another connection of the worker, and so stays there
	peerDone   bool   // the peer sends no more, though the kernel may still hold some
	connecting bool
	scheduled  bool
	waiting    bool
}

type unixNames struct{ local, remote net.UnixAddr }

func newConn(socket int32) *Conn {
	c := &Conn{socket: socket, input: input{receiveSize: minReceive}}
	c.reader.deadline.Store(int64(never))
	c.writer.deadline.Store(int64(never))
	c.alarm.Store(int64(never))
	c.reader.cond.L, c.writer.cond.L = (*connLock)(c), (*connLock)(c)
	return c
}

// Context names the connection's worker, so that DialContext stays there. Close does not cancel it;
// Shutdown does, once it stops waiting.
func (c *Conn) Context() context.Context { return (*connContext)(c) }

// LocalAddrPort is our address, never IPv4-mapped and without a zone. It is zero for a Unix socket.
func (c *Conn) LocalAddrPort() netip.AddrPort { return c.local }

// RemoteAddrPort is the peer's address, in the same form as LocalAddrPort.
func (c *Conn) RemoteAddrPort() netip.AddrPort { return c.remote }

// LocalAddr returns a *net.TCPAddr or a *net.UnixAddr.
func (c *Conn) LocalAddr() net.Addr {
	if c.names != nil {
		return &c.names.local
	}
	return net.TCPAddrFromAddrPort(c.local)
}

// RemoteAddr returns a *net.TCPAddr or a *net.UnixAddr.
func (c *Conn) RemoteAddr() net.Addr {
	if c.names != nil {
		return &c.names.remote
	}
	return net.TCPAddrFromAddrPort(c.remote)
}

// PeerPID returns the process that has made a Unix socket's other end: for a dialed one, that which
// listens. It is zero for TCP, after Close, and for a process that our PID namespace cannot see.
func (c *Conn) PeerPID() int {
	c.lock()
	defer c.unlock()
	if c.names == nil || c.closed {
		return 0
	}
	return peerPID(c.socket)
}

// OnPeerGone replaces the function that is called when the peer stops sending (reset is false) and
// when the connection breaks or is aborted (reset is true), whether or not anyone reads. If the peer has
// gone already, it is called at once. It runs on the worker and must not wait. A call that was due when
// the function was replaced, or the connection closed, may still arrive.
func (c *Conn) OnPeerGone(notify func(reset bool)) {
	c.lock()
	gone, reset := c.peerDone && !c.closed || c.aborted, c.err != nil || c.aborted
	if !c.closed {
		c.onPeerGone = notify
	}
	c.unlock()
	if gone && notify != nil {
		notify(reset)
	}
}

// observe takes in what epoll reports. Only the loop calls it, as it does the functions below.
func (c *Conn) observe(events uint32) {
	if events&unix.EPOLLERR != 0 {
		if errno := socketError(c.socket); errno != 0 {
			c.fail("read", errno)
		}
	}
	if events&unix.EPOLLOUT != 0 {
		c.kernelFull = false
		if c.connecting && c.err == nil {
			c.connecting = false
			c.worker.wake(&c.writer)
		}
	}
	if events&(unix.EPOLLRDHUP|unix.EPOLLHUP) != 0 {
		c.notePeerDone()
	}
	if events&unix.EPOLLPRI != 0 {
		c.urgent = true
	}
	if events&unix.EPOLLIN != 0 && c.worker.overtaken && c.ownReceives > 0 {
		c.unfinished = true // Its reader may have taken these bytes since the poll, so Readable must not promise them.
	} else if events&unix.EPOLLIN != 0 {
		c.arrived = true
	}
	if c.gathering {
		c.worker.wake(&c.reader)
	}
	if c.canSend() || c.canReceive() && !c.accepted {
		c.worker.schedule(c)
	} else if c.canReceive() {
		c.worker.waiting.join(c)
	}
	c.scheduleSplices()
}

// prepare adds to the batch what the connection needs next. It has no operation under way.
func (c *Conn) prepare() {
	if c.missed != 0 {
		c.fail("read", unix.Errno(c.missed))
	}
	if c.writeClosed && !c.released {
		c.advanceEnd()
	}
	if c.released {
		return
	}
	if c.err != nil {
		c.dropOutput()
	}
	if c.canSend() {
		c.prepareSend()
	}
	if c.canReceive() {
		c.prepareReceive()
	}
}

func (c *Conn) notePeerDone() {
	if !c.peerDone {
		c.peerDone = true
		c.report(false)
	}
}

// fail records the first failure. Bytes that arrived before it can still be read.
func (c *Conn) fail(operation string, errno unix.Errno) {
	if c.err != nil {
		return
	}
	if c.connecting {
		c.err = os.NewSyscallError("connect", errno)
	} else {
		c.err = c.describe(operation, errno)
	}
	c.peerDone = true
	c.report(true)
	c.worker.wake(&c.reader)
	c.worker.wake(&c.writer)
	c.worker.schedule(c)
}

func (c *Conn) report(reset bool) {
	if c.onPeerGone != nil {
		c.worker.departures = append(c.worker.departures, departure{conn: c, notify: c.onPeerGone, reset: reset})
	}
}

// describe makes the error that package net would. Anyone may call it.
func (c *Conn) describe(operation string, errno unix.Errno) error {
	local := c.LocalAddr()
	return &net.OpError{
		Op: operation, Net: local.Network(), Source: local, Addr: c.RemoteAddr(),
		Err: os.NewSyscallError(operation, errno),
	}
}
