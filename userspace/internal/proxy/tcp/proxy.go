// Package tcpproxy relays the connections of tcp listeners to the upstreams that their routes name.
//
// session.go holds the path of a connection.
package tcpproxy

import (
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A Proxy holds what outlives a configuration.
type Proxy struct {
	router *router.Router
	host   router.Host

	connections, refused, unrouted, limited, failed atomic.Uint64
	open, sent, received                            atomic.Int64
}

// New returns a proxy that shares the router's host and its limits' buckets.
func New(r *router.Router) *Proxy { return &Proxy{router: r, host: r.Host()} }

// A Listener is the routes of one tcp listener, ready to serve. It never changes.
type Listener struct {
	proxy        *Proxy
	name         string
	helloTimeout time.Duration
	root         *router.StreamRoute
}

// Compile changes nothing that serves. The listener keeps references into settings.
func (p *Proxy) Compile(settings *config.Listener, table *router.Table) *Listener {
	root := p.router.CompileStream(settings.Routes, table)
	return &Listener{proxy: p, name: settings.Name, helloTimeout: settings.Timeouts.Header, root: root}
}

// Stats returns the counters.
func (p *Proxy) Stats() report.TCPStats {
	return report.TCPStats{
		Connections:   p.connections.Load(),
		Open:          uint64(p.open.Load()),
		Refused:       p.refused.Load(),
		Unrouted:      p.unrouted.Load(),
		Limited:       p.limited.Load(),
		Failed:        p.failed.Load(),
		BytesSent:     uint64(p.sent.Load()),
		BytesReceived: uint64(p.received.Load()),
	}
}
