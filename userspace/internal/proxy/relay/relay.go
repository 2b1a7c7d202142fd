// Package relay carries bytes both ways between two connections.
package relay

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

// Options adjust a relay. The zero value lets it run for as long as it takes.
type Options struct {
	// Stall is the longest silence in both directions at once; zero means no limit.
	Stall time.Duration
	// Sparse says that the connection will mostly idle. It then keeps no goroutine for a silent server,
	// if it can, at the price of starting one after each pause.
	Sparse bool
}

// Run copies both ways, and returns when both have ended. One direction's clean end leaves the other
// running. A failure or a stall resets both connections. The caller closes them afterwards.
//
// The copying is each destination's ReadFrom, so a connection that wraps Write must wrap that too.
func Run(client, server stream.Conn, options Options) (toClient, toServer int64) {
	r := newRelay(client, server, options)
	defer r.watchdog.stop()
	r.downstream.Add(1)
	go r.carryDown()
	toServer, err := server.ReadFrom(&r.client)
	r.finish(client, server, err)
	r.downstream.Wait()
	client.OnPeerGone(nil)
	server.OnPeerGone(nil)
	return r.toClient, toServer
}

type relay struct {
	client, server stream.Watched
	sparse         sparse
	watchdog       watchdog
	downstream     sync.WaitGroup
	toClient       int64
	aborted        atomic.Bool
	abandoned      atomic.Bool // one side has reset, after its input ended
}

func newRelay(client, server stream.Conn, options Options) *relay {
	r := new(relay)
	progress := r.watchdog.feed
	r.client = stream.Watched{Conn: client, Progress: progress}
	r.server = stream.Watched{Conn: server, Progress: progress}
	if options.Sparse {
		r.sparse = sparse{Conn: server, resume: r.carryDown}
		r.server.Conn = &r.sparse
	}
	if options.Stall > 0 {
		r.watchdog.start(options.Stall, r.abort)
	}
	return r
}

func (r *relay) abort() {
	r.aborted.Store(true)
	_, _ = r.client.Abort(), r.server.Abort()
}

// carryDown copies from the server until its input ends or, if sparse, pauses.
func (r *relay) carryDown() {
	copied, err := r.client.ReadFrom(&r.server)
	r.toClient += copied
	if errors.Is(err, errSilent) {
		r.sparse.park()
		return
	}
	r.finish(r.server.Conn, r.client.Conn, err)
	r.downstream.Done()
}

// finish passes on the way that one direction's input has ended.
func (r *relay) finish(from, to stream.Conn, err error) {
	switch {
	case r.abandoned.Load():
	case err == nil && to.CloseWrite() == nil:
		r.watchForReset(from, to)
	default:
		_ = to.Flush() // what came before the failure is still owed
		r.abort()
	}
}

// watchForReset notices what no read is left to. The input of from was whole and may still be on its
// way, so to is closed, not reset.
func (r *relay) watchForReset(from, to stream.Conn) {
	from.OnPeerGone(func(reset bool) {
		if reset && !r.aborted.Load() {
			r.abandoned.Store(true)
			_ = to.Close() // it fails only if the connection has ended anyway
		}
	})
}
