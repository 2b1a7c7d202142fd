package proxy

import (
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rdmanet"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rpc"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// unroutedStall bounds the silence of an exchange until a route sets its own timeout.
const unroutedStall = time.Minute

// A listener serves one address for as long as the configuration has it. Its connections outlive a
// reload: each request goes to the site that is current when it arrives.
type listener struct {
	process *process
	// It has either sockets or rdma.
	sockets *engine.Listener
	rdma    *rdmanet.Listener
	adopted []os.FileInfo // which sockets it has
	web     atomic.Pointer[webServers]
	rpc     rpc.Server
	site    atomic.Pointer[site]
}

func (p *process) newListener() *listener {
	l := &listener{process: p}
	l.web.Store(l.newWebServers())
	return l
}

// adopt takes those sockets that are new to it. Their number would not tell, since it keeps those of a
// reload that then failed, and the next reload brings others.
func (l *listener) adopt(files []*os.File) (err error) {
	var gained []*os.File
	adopted := l.adopted
	for _, file := range files {
		identity, err := file.Stat()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(adopted, func(held os.FileInfo) bool { return os.SameFile(held, identity) }) {
			gained, adopted = append(gained, file), append(adopted, identity)
		}
	}
	if err := ipc.Listen(gained...); err != nil || len(gained) == 0 {
		return err
	}
	if l.sockets == nil {
		l.sockets, err = l.process.engine.Adopt(gained...)
	} else {
		err = l.sockets.Add(gained...)
	}
	if err == nil {
		l.adopted = adopted
	}
	return err
}

// serve switches to a site, and starts accepting if it is the first. If the address no longer speaks
// HTTP, its HTTP connections end as their requests do.
func (l *listener) serve(next *site) {
	if next.streams != nil {
		l.web.Load().closeIdle()
	} else if previous := l.site.Load(); previous != nil && previous.streams != nil {
		l.web.Store(l.newWebServers())
	}
	l.web.Load().setTimeouts(message.Timeouts{Header: next.timeouts.Header, Idle: next.timeouts.Idle, Stall: unroutedStall})
	l.web.Load().setMaxRequestLine(next.maxRequestLine)
	l.rpc.Switch(next.rpc)
	if l.site.Swap(next) == nil {
		l.startAccepting()
	}
}

func (l *listener) startAccepting() {
	if l.rdma != nil {
		l.rdma.Start(func(conn *rdmanet.Conn) { l.serveConnection(conn) })
		return
	}
	go l.sockets.Dispatch(func(conn *engine.Conn) { l.serveConnection(conn) }) //nolint:errcheck // it ends only because the listener is closed
}

func (l *listener) stopAccepting() {
	if l.rdma != nil {
		l.rdma.Close()
	} else {
		l.sockets.Close()
	}
}

// drain stops accepting, and asks clients to take their next requests elsewhere.
func (l *listener) drain() {
	l.stopAccepting()
	l.web.Load().drain()
}

// close is drain that waits for no idle connection. Requests in progress finish.
func (l *listener) close() {
	l.stopAccepting()
	l.web.Load().closeIdle()
	l.rpc.Switch(nil)
}

// serveConnection sees that the connection is closed, unless it panics. One that speaks HTTP/1 may outlive the call.
func (l *listener) serveConnection(conn clientConn) {
	gate := l.process.gate
	if !gate.admit(conn) {
		return
	}
	handedOn := false
	defer func() {
		if !handedOn {
			gate.leave(conn)
		}
	}()
	current := l.site.Load()
	// How a client's connection ends is no fault of ours.
	switch opened, protocol := l.open(conn, current); {
	case opened == nil, protocol == "acme-tls/1": // ACME's handshake is all that it has to say
	case current.streams != nil:
		current.streams(l, opened)
	case protocol == "h2":
		_ = l.web.Load().http2.ServeConn(opened)
	case l.rdma != nil: // its connections end with their handlers
		_ = l.web.Load().http1.ServeConn(opened)
	default:
		handedOn = true
		l.web.Load().http1.Start(opened, func(error) { gate.leave(conn) })
		return
	}
	conn.Close()
}

// Serve answers a request by the current site.
func (l *listener) Serve(w message.ResponseWriter, r *message.Request) {
	l.site.Load().handler.Serve(w, r)
}

func (l *listener) refused(peer *message.Peer, refusal *message.Refusal) {
	l.process.refused.Add(1)
	l.process.abuse.noteRefusal(peer.Remote.Addr(), refusal)
	if !refusal.InBody { // the router logs the requests that reach it
		l.site.Load().logRefusal(peer, refusal.Status)
	}
}

func (l *listener) abused(peer *message.Peer, kind string) {
	l.process.abuse.note(peer.Remote.Addr(), kind)
}

func (l *listener) panicked(value any) {
	l.process.gate.counters.Panics.Add(1)
	l.process.logger.Error("an HTTP/2 handler panicked", "panic", value, "stack", string(debug.Stack()))
}
