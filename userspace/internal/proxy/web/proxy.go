package web

import (
	"errors"
	"net"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/buffering"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// proxy is the action that passes the request to an upstream, and its reply back.
type proxy struct {
	name   string
	origin upstream.Origin
}

func (c *compiler) proxy(name string, source *config.Route) *proxy {
	return &proxy{name, c.router.bodies.Wrap(c.upstreams[name], &source.Settings)}
}

func (a *proxy) serve(x *exchange) {
	x.editPrefix()
	a.forward(x)
}

// forward leaves the target as it is.
func (a *proxy) forward(x *exchange) {
	r, timeouts := x.request, &x.route.Timeouts
	if isGRPC(r) {
		r.SetStallTimeout(timeouts.StreamStall)
	}
	x.addForwarding()
	x.addIdentity()
	x.editRequest()
	x.screenUpgrade()

	received := r.Body
	r.Body = x.screenTrailer(x.boundedUpload())
	defer func() { r.Body = received }()

	x.awaited.Store(a)
	reply, err := a.origin.RoundTrip(r, upstream.Call{
		CallOptions:    message.CallOptions{ResponseTimeout: timeouts.Response, Inform: x.writer},
		Worker:         x.worker,
		ConnectTimeout: timeouts.Connect,
		Client:         x.clientEndpoint(),
		Local:          r.Peer.Local,
		Tried:          x.noteUpstream(a.name),
	})
	x.awaited.Store(nil)
	if err != nil {
		x.failRoundTrip(err)
		return
	}
	defer reply.Close()
	if reply.Head().Status == http.StatusSwitchingProtocols {
		x.switchProtocols(reply)
	} else {
		x.sendContent(reply.Head(), reply)
	}
}

// failRoundTrip answers a request that got no head from its upstream.
func (x *exchange) failRoundTrip(err error) {
	if errors.Is(x.request.Err(), errGaveWay) || descriptors.Exhausted(err) {
		x.giveWay()
	} else if errors.Is(err, buffering.ErrTooLarge) {
		x.refuseLargeBody()
	} else if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		if upstream.IsBusy(err) {
			x.head.Header.Add("Retry-After", "1")
		}
		x.fail(refusal.Status, refusal.Reason)
	} else if x.request.Err() != nil {
		x.writer.Abort()
	} else if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		x.fail(http.StatusGatewayTimeout, "")
	} else {
		x.fail(http.StatusBadGateway, "")
	}
}
