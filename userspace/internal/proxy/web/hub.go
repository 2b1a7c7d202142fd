package web

import (
	"crypto/sha256"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

const (
	maxChannelPath = 1 << 10
	maxPublished   = 1 << 20
	maxAudiences   = 1_000_000 // channels with subscribers
)

// hubRoute is the action that subscribes a GET to the channel that its path names, and publishes a POST.
type hubRoute struct {
	*config.Hub
	tokenHash [sha256.Size]byte // hashes have one length, so comparing them tells nothing by its time
}

func (c *compiler) hub(source *config.Route) (action, error) {
	return &hubRoute{source.Hub, sha256.Sum256(source.Hub.Token(c.secrets))}, nil
}

// Hub returns the channels of all hub routes.
func (r *Router) Hub() *hub.Hub { return r.hub }

func (a *hubRoute) serve(x *exchange) {
	switch method := x.request.Method; {
	case len(x.path) > maxChannelPath:
		x.fail(http.StatusRequestURITooLong, "a channel's path is at most 1024 bytes")
	case method == http.MethodGet:
		a.subscribe(x)
	case method == http.MethodPost:
		a.publish(x)
	default:
		x.head.Header.Add("Allow", "GET, POST")
		x.fail(http.StatusMethodNotAllowed, "")
	}
}

// channel gives each token file its own channels. A publisher thus reaches no other token's
// subscribers, but may use another listener or host than they do.
func (a *hubRoute) channel(x *exchange) hub.Key {
	return hub.Key{Space: a.PublishToken.Path, Path: string(x.path)}
}

func (a *hubRoute) failForNow(x *exchange, cause error) {
	x.head.Header.Add("Retry-After", "1")
	x.fail(http.StatusServiceUnavailable, cause.Error())
}
