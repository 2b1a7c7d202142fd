package web

import (
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// proxy is the action that passes the request to an upstream, and its reply back.
type proxy struct {
	name   string
	origin upstream.Origin
}

func (c *compiler) proxy(source *config.Route) (action, error) {
	return c.proxyTo(source.Proxy, &source.Settings), nil
}

func (c *compiler) proxyTo(name string, settings *config.Settings) *proxy {
	return &proxy{name, c.origin(name, settings)}
}

func (a *proxy) serve(x *exchange) {
	x.request.Target = x.prefixedTarget()
	a.forward(x)
}

// forward sends the current target.
func (a *proxy) forward(x *exchange) {
	r, timeouts := x.request, &x.route.Timeouts
	if isGRPC(r) {
		r.SetStallTimeout(timeouts.StreamStall)
	}
	x.client.addForwarding(r, x.listener.claims)
	x.grant.addIdentity(&r.Header)
	x.editRequest()
	screenUpgrade(r)
	r.Body = a.screenTrailer(x, x.boundedUpload())

	x.awaited.Store(a)
	reply, err := a.origin.RoundTrip(r, upstream.Call{
		CallOptions:    message.CallOptions{ResponseTimeout: timeouts.Response, Inform: x.writer},
		Worker:         x.worker,
		ConnectTimeout: timeouts.Connect,
		Client:         x.client.endpoint(r.Peer),
		Local:          r.Peer.Local,
		Tried:          x.noteUpstream(a.name),
	})
	x.awaited.Store(nil)
	if err != nil {
		x.failRoundTrip(err)
		return
	}
	if reply.Head().Status == http.StatusSwitchingProtocols {
		a.switchProtocols(x, reply)
		return
	}
	defer reply.Close()
	x.sendContent(reply.Head(), reply)
}
