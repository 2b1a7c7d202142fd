// Package rpc routes each call on an rpc listener by its method, and knows nothing of bodies.
//
// session.go holds the path of a frame, and call.go that of a call. Only a client's own reader ever
// waits for that client; whatever else would have to wait is refused with an Error frame.
package rpc

import (
	"net/http"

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

type counters = report.RPCCounters[report.Live]

// New returns a proxy that shares its upstreams and limits with the other protocols.
func New(shared *routing.Shared) *Proxy { return &Proxy{shared: shared} }

// Stats returns the counters.
func (p *Proxy) Stats() (stats report.RPCStats) {
	for own := range p.counters.All() {
		report.Collect(&stats, own)
	}
	return stats
}

func count(c *counters, status int) {
	switch status {
	case http.StatusNotFound:
		c.Unrouted.Add(1)
	case http.StatusTooManyRequests:
		c.Limited.Add(1)
	case http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusMisdirectedRequest, http.StatusInsufficientStorage:
		c.Refused.Add(1)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		c.Failed.Add(1)
	}
}

// A Listener is the routes of one rpc listener, ready to serve. It never changes.
type Listener struct {
	proxy    *Proxy
	name     string
	timeouts config.ListenerTimeouts
	root     *routing.StreamRoute
}

// Compile changes nothing that serves. The listener keeps references into settings.
func (p *Proxy) Compile(settings *config.Listener, upstreams routing.Upstreams) *Listener {
	root := p.shared.CompileStream(settings.Routes, upstreams)
	return &Listener{proxy: p, name: settings.Name, timeouts: settings.Timeouts, root: root}
}
