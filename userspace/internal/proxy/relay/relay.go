// Package relay carries bytes both ways between two connections.
package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

// Options adjust a relay. The zero value lets it run for as long as it takes.
type Options struct {
	// Stall is the longest silence in both directions at once; zero means no limit.
	Stall time.Duration
}

// Run copies both ways, and returns when both have ended. One direction's clean end leaves the other
// running. A failure or a stall resets both connections. The caller closes them afterwards.
//
// The copying is each destination's ReadFrom, so a connection that wraps Write must wrap that too.
func Run(client, server stream.Conn, options Options) (toClient, toServer int64) {
	r := newRelay(client, server, options, func(int64, int64) {})
	r.run()
	return r.down.copied, r.up.copied
}

// Start is Run that keeps no goroutine for a silent connection, if that can be parked. It returns once
// each direction has paused or ended, and calls ended with Run's results, after a panic too.
func Start(client, server stream.Conn, options Options, ended func(toClient, toServer int64)) {
	r := newRelay(client, server, options, ended)
	r.up.allowParking()
	r.down.allowParking()
	r.run()
}

type relay struct {
	up, down  direction // from the client, and from the server
	watchdog  watchdog
	ended     func(toClient, toServer int64)
	running   atomic.Int32 // directions
	aborted   atomic.Bool
	abandoned atomic.Bool // one side has reset, after its input ended
}

func newRelay(client, server stream.Conn, options Options, ended func(int64, int64)) *relay {
	r := &relay{ended: ended}
	r.running.Store(2)
	progress := r.watchdog.feed
	r.up = direction{relay: r, from: stream.Watched{Conn: client, Progress: progress}, to: server}
	r.down = direction{relay: r, from: stream.Watched{Conn: server, Progress: progress}, to: client}
	if options.Stall > 0 {
		r.watchdog.start(options.Stall, r.abort)
	}
	return r
}

// run waits for its goroutine, so that whoever waits for handlers knows of all that still runs.
func (r *relay) run() {
	if !r.down.park() {
		var downstream sync.WaitGroup
		defer downstream.Wait()
		downstream.Go(r.down.carry)
	}
	r.up.carry()
}

func (r *relay) abort() {
	r.aborted.Store(true)
	_, _ = r.down.to.Abort(), r.up.to.Abort()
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

// leave ends the relay with its second direction.
func (r *relay) leave() {
	if r.running.Add(-1) > 0 {
		return
	}
	r.watchdog.stop()
	r.down.to.OnPeerGone(nil)
	r.up.to.OnPeerGone(nil)
	r.ended(r.down.copied, r.up.copied)
}
