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
	needs  *upstream.Needs
	own    []string // see ownOrigins
	params paramsFunc
}

func (c *compiler) proxy(source *config.Route) (action, error) {
	return c.proxyTo(source.Proxy, &source.Settings), nil
}

func (c *compiler) proxyTo(name string, settings *config.Settings) *proxy {
	return &proxy{name: name, origin: c.origin(name, settings), needs: c.upstreams[name].Needs(), own: c.ownOrigins(name), params: c.paramsFor(name)}
}

func (a *proxy) serve(x *exchange) {
	x.request.Target, x.prefixed = x.prefixedTarget(), true
	a.forward(x)
}

// forward sends the current target.
func (a *proxy) forward(x *exchange) {
	r, timeouts := x.request, &x.route.Timeouts
	if isGRPC(r) {
		r.SetStallTimeout(timeouts.StreamStall)
	}
	steering := x.steer(a.needs)
	x.forwarded = true
	x.dropFields()
	x.client.addForwarding(r, x.listener.claims)
	x.grant.addIdentity(&r.Header)
	x.editRequest()
	screenUpgrade(r)
	r.Body = a.screenTrailer(x, x.boundedUpload())
	if t := x.router.trace; t != nil {
		t.forwarded(x, a.name)
		return
	}

	x.awaited.Store(a)
	reply, err := a.origin.RoundTrip(r, upstream.Call{
		CallOptions:    message.CallOptions{ResponseTimeout: timeouts.Response, Inform: x.writer},
		Worker:         x.worker,
		ConnectTimeout: timeouts.Connect,
		Client:         x.client.endpoint(r.Peer),
		Local:          r.Peer.Local,
		Steering:       steering,
		Params:         a.params.of(x),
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
	if x.listener.accelerates && x.accelerate(reply) || x.route.intercepts && x.intercept(reply) {
		return
	}
	defer reply.Close()
	a.mendLocation(x, reply.Head())
	x.sendContent(reply.Head(), reply)
}
