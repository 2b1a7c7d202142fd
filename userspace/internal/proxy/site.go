package proxy

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/acme"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/rpc"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// A site is what one configured listener does with its connections. It never changes.
type site struct {
	handler message.Handler
	// streams, if set, takes each opened connection in place of HTTP. It returns when it has closed it.
	streams    func(l *listener, conn net.Conn)
	rpc        *rpc.Listener // nil for another protocol
	tls        *tls.Config   // nil: plain
	subjects   []acme.Subject
	timeouts   config.ListenerTimeouts
	logRefusal func(peer *message.Peer, status int)
	// proxyProtocol says that each connection starts with a PROXY header.
	proxyProtocol  bool
	maxRequestLine int
}

func (p *process) buildSites(snapshot *ipc.Snapshot, table *web.Table, upstreams routing.Upstreams, manager *acme.Manager) (map[config.Address]*site, error) {
	sites := map[config.Address]*site{}
	for i, settings := range snapshot.Config.Listeners {
		built := &site{handler: table.Handler(i), timeouts: settings.Timeouts, proxyProtocol: settings.ProxyProtocol, maxRequestLine: settings.MaxRequestLine}
		built.logRefusal = func(peer *message.Peer, status int) { table.LogRefusal(i, peer, status) }
		if settings.Protocol == config.ProtocolTCP {
			relays := p.tcp.Compile(&snapshot.Config.Listeners[i], upstreams)
			built.streams = func(_ *listener, conn net.Conn) { relays.Serve(conn) }
		}
		if settings.Protocol == config.ProtocolRPC {
			built.rpc, built.streams = p.rpc.Compile(&snapshot.Config.Listeners[i], upstreams), (*listener).serveRPC
		}
		if settings.Protocol != config.ProtocolHTTP {
			built.handler = misdirected{}
		}
		if settings.TLS != nil {
			var err error
			built.tls, built.subjects, err = buildTLS(&settings, snapshot, manager)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", settings.Position, err)
			}
		}
		for _, address := range settings.Addresses {
			sites[address] = built
		}
	}
	return sites, nil
}
