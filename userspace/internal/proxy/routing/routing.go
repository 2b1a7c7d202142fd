// Package routing holds what the routes of HTTP, TCP and RPC listeners share: the process that they
// run in, the upstreams and the limits.
package routing

import (
	"cmp"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// Shared belongs to the process, and outlives configurations.
type Shared struct {
	Host
	// Pools has the upstreams' connections and state.
	Pools *upstream.Pools

	buckets  func() *limit.Table // made when a configuration first has a limit
	places   *limit.Places
	refusals limit.Refusals
	started  time.Time
}

// New returns what routes share. The caller must close it.
func New(host Host) *Shared {
	host.Logger, host.Budget = cmp.Or(host.Logger, slog.Default()), cmp.Or(host.Budget, new(budget.Budget))
	return &Shared{
		Host:    host,
		Pools:   upstream.NewPools(host.Dial, host.Logger),
		buckets: sync.OnceValue(func() *limit.Table { return limit.NewTable(maxBuckets) }),
		places:  limit.NewPlaces(),
		started: time.Now(),
	}
}

// Upstreams are those of one configuration.
type Upstreams struct {
	Groups  map[string]*upstream.Group
	servers *upstream.Set
}

// Build changes nothing that serves.
func (s *Shared) Build(cfg *config.Config, secrets config.Secrets) (Upstreams, error) {
	groups, servers, err := s.Pools.Build(cfg.Upstreams, secrets)
	return Upstreams{groups, servers}, err
}

// Activate says that these upstreams serve from now on. Connections to any others are closed, once
// the requests in flight on them have finished.
func (s *Shared) Activate(upstreams Upstreams) { s.Pools.Activate(upstreams.servers) }

// Payer returns whom the budget charges for the connection of a client, which a PROXY header may have
// named. A trusted proxy speaks for many, so it is nobody.
func (s *Shared) Payer(client netip.Addr) netip.Addr {
	if client = client.WithZone(""); client.IsValid() && !s.Sources.Trusted(client) {
		return client
	}
	return netip.Addr{}
}

// Close closes the upstream connections, the busy ones as they become idle.
func (s *Shared) Close() { s.Pools.Close() }
