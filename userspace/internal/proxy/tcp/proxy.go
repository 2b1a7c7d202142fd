// Package tcp relays the connections of tcp listeners to the upstreams that their routes name.
//
// session.go holds the path of a connection.
package tcp

import (
	"time"

	"github.com/cutwater/cutwater/internal/shard"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A Proxy holds what outlives a configuration.
type Proxy struct {
	shared   *routing.Shared
	counters shard.Array[counters]
}

type counters = report.TCPCounters[report.Live]

// New returns a proxy that shares its upstreams and limits with the other protocols.
func New(shared *routing.Shared) *Proxy { return &Proxy{shared: shared} }

// A Listener is the routes of one tcp listener, ready to serve. It never changes.
type Listener struct {
	proxy        *Proxy
	name         string
	helloTimeout time.Duration
	root         *routing.StreamRoute
}

// Compile changes nothing that serves. The listener keeps references into settings.
func (p *Proxy) Compile(settings *config.Listener, upstreams routing.Upstreams) *Listener {
	root := p.shared.CompileStream(settings.Routes, upstreams)
	return &Listener{proxy: p, name: settings.Name, helloTimeout: settings.Timeouts.Header, root: root}
}

// Stats returns the counters.
func (p *Proxy) Stats() (stats report.TCPStats) {
	for own := range p.counters.All() {
		report.Collect(&stats, own)
	}
	return stats
}
