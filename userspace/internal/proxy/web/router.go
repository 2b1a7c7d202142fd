// Package web answers HTTP requests as a configuration's routes say.
//
// exchange.go holds the path of a request. Each of its stages, and each action, has a file of its own.
package web

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cutwater/cutwater/internal/shard"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/buffering"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

// A Router holds what outlives a configuration of HTTP routes: held bodies, channels and counters.
type Router struct {
	shared   *routing.Shared
	bodies   *buffering.Store
	hub      *hub.Hub
	started  time.Time
	counters shard.Array[counters]
	warnings rate.Sometimes
	measured atomic.Pointer[statsByRoute]
	trace    *trace // nil unless the router was made to explain one request
}

// New returns a router. The caller must close it.
func New(shared *routing.Shared) *Router {
	return &Router{
		shared: shared, bodies: buffering.NewStore(shared.Logger), hub: hub.New(maxAudiences), started: time.Now(),
		warnings: rate.Sometimes{First: 10, Interval: time.Second},
	}
}

func (r *Router) worker(peer *message.Peer) int {
	if peer.Context == nil {
		return 0
	}
	return r.shared.Worker(peer.Context)
}

// warn tells the operator of a fault in the configuration that any client can meet, and so not every time.
func (r *Router) warn(message string, x *exchange) {
	r.warnings.Do(func() {
		r.shared.Logger.Warn(message, "listener", x.listener.name, "host", string(x.host), "path", string(x.path[:min(len(x.path), maxLabel)]))
	})
}

// FitTo sizes the hub and the held bodies for a budget of so many bytes.
func (r *Router) FitTo(memory int) {
	r.hub.FitTo(memory)
	r.bodies.FitTo(memory)
}

// Bodies returns the store of held bodies.
func (r *Router) Bodies() *buffering.Store { return r.bodies }

// Close lets go of the folder for held bodies.
func (r *Router) Close() { r.bodies.Close() }
