// Package relay carries bytes both ways between two connections.
package relay

import (
	"sync"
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
	r := newRelay(client, server, options)
	defer r.watchdog.stop()
	r.downstream.Add(1)
	go func() {
		defer r.downstream.Done()
		r.toClient = r.carry(r.client.Conn, &r.server)
	}()
	toServer = r.carry(server, &r.client)
	r.downstream.Wait()
	return r.toClient, toServer
}

type relay struct {
	client, server stream.Watched
	watchdog       watchdog
	downstream     sync.WaitGroup
	toClient       int64
}

func newRelay(client, server stream.Conn, options Options) *relay {
	r := new(relay)
	progress := r.watchdog.feed
	r.client = stream.Watched{Conn: client, Progress: progress}
	r.server = stream.Watched{Conn: server, Progress: progress}
	if options.Stall > 0 {
		r.watchdog.start(options.Stall, r.abort)
	}
	return r
}

func (r *relay) abort() {
	_, _ = r.client.Abort(), r.server.Abort()
}

// carry copies one way until the end of input, and passes that on too.
func (r *relay) carry(to stream.Conn, from *stream.Watched) int64 {
	copied, err := to.ReadFrom(from)
	if err != nil || to.CloseWrite() != nil {
		_ = to.Flush() // what came before the failure is still owed
		r.abort()
	}
	return copied
}
