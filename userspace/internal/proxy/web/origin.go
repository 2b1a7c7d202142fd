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

// origin composes all that stands between a route and an upstream's servers, from the servers outwards.
// Each layer returns the next one itself if the settings do not ask for it, so a route pays only for
// what it uses. What a layer keeps across reloads belongs to the Router.
func (c *compiler) origin(name string, settings *config.Settings) upstream.Origin {
	return c.router.bodies.Wrap(c.upstreams[name], settings)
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
