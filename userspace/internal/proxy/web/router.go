// Package router answers HTTP requests as a configuration's routes say.
//
// exchange.go holds the path of a request. Each of its stages, and each action, has a file of its own.
package router

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/buffering"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

// maxBuckets bounds the buckets of all limits together.
const maxBuckets = 1 << 17

// A Host is what a router needs of the process that it runs in. Logger, Budget, Challenge and Log may be nil.
type Host struct {
	// Dial connects to an upstream, on the worker that ctx carries.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Worker returns the index of the worker that ctx carries.
	Worker  func(ctx context.Context) int
	Logger  *slog.Logger
	Sources Sources
	// Budget lists what clients hold.
	Budget *budget.Budget
	// Offend asks for a ban. It must not block.
	Offend func(Offence)
	// Abused counts one of report.AbuseKinds against a client. It must not block.
	Abused func(client netip.Addr, kind string)
	// Mishap is Abused for a handshake that failed or stalled as a browser's can.
	Mishap func(client netip.Addr, kind string)
	// Challenge is offered each request under /.well-known/acme-challenge/ ahead of any route, and
	// reports whether it has answered.
	Challenge func(w message.ResponseWriter, r *message.Request) bool
	// Log gets an entry for each request, relayed connection and call.
	Log *accesslog.Log
}

// Sources says what is known about an address. It is asked during requests, from any goroutine.
type Sources interface {
	// Trusted reports whether the address is a proxy that is believed about its clients.
	Trusted(netip.Addr) bool
	// Exempt reports whether limits pass the address by.
	Exempt(netip.Addr) bool
	// Allowed reports whether the address is exempt for another reason than that it is trusted.
	Allowed(netip.Addr) bool
	// Denied reports whether a ban or a list keeps the address out, exemptions considered. It is
	// asked only about clients behind a trusted proxy: a peer was checked when it connected.
	Denied(netip.Addr) bool
}

// An Offence says that a client has reached a limit's ban_after.
type Offence struct {
	Client netip.Addr
	// Limit is a key of config.Config.Limits.
	Limit string
}

// A Router holds what outlives a configuration: upstream connections, buckets, channels and counters.
type Router struct {
	host     Host
	budget   *budget.Budget
	pools    *upstream.Pools
	bodies   *buffering.Store
	buckets  func() *limit.Table // made when a configuration first has a limit
	refusals limit.Refusals
	hub      *hub.Hub
	started  time.Time
	counters [counterShards]counters
	tallies  atomic.Pointer[tallies]
}

// New returns a router. The caller must close it.
func New(host Host) *Router {
	return &Router{
		host:    host,
		budget:  cmp.Or(host.Budget, new(budget.Budget)),
		pools:   upstream.NewPools(host.Dial, cmp.Or(host.Logger, slog.Default())),
		bodies:  buffering.NewStore(cmp.Or(host.Logger, slog.Default())),
		buckets: sync.OnceValue(func() *limit.Table { return limit.NewTable(maxBuckets) }),
		hub:     hub.New(maxAudiences),
		started: time.Now(),
	}
}

// Activate says that table is the one that serves from now on. Connections to upstreams that it does
// not name are closed, once the requests in flight on them have finished.
func (r *Router) Activate(table *Table) { r.pools.Activate(table.servers) }

func (r *Router) worker(peer *message.Peer) int {
	if peer.Context == nil {
		return 0
	}
	return r.host.Worker(peer.Context)
}

// Host returns what the router was made with.
func (r *Router) Host() Host { return r.host }

// Budget returns the ledger of what clients hold, which TCP and RPC routes share.
func (r *Router) Budget() *budget.Budget { return r.budget }

// FitTo sizes the hub and the held bodies for a budget of so many bytes.
func (r *Router) FitTo(memory int) {
	r.hub.FitTo(memory)
	r.bodies.FitTo(memory)
}

// Pools returns the upstreams' connections and state.
func (r *Router) Pools() *upstream.Pools { return r.pools }

// Bodies returns the store of held bodies.
func (r *Router) Bodies() *buffering.Store { return r.bodies }

// Close closes the upstream connections, the busy ones as they become idle.
func (r *Router) Close() {
	r.pools.Close()
	r.bodies.Close()
}
