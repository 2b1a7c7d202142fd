package router

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/hub"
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

func (c *compiler) hub(source *config.Hub) action {
	return &hubRoute{source, sha256.Sum256(source.Token(c.secrets))}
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

func (a *hubRoute) publish(x *exchange) {
	if !a.isToken(x.authorization("Authorization")) {
		x.head.Header.Add("WWW-Authenticate", "Bearer")
		x.fail(http.StatusUnauthorized, "")
		return
	}
	_, query := splitTarget(x.target)
	parameters, err := url.ParseQuery(string(bytes.TrimPrefix(query, []byte("?"))))
	if err != nil {
		x.fail(http.StatusBadRequest, "the query is malformed")
		return
	}
	text, err := x.readPublished()
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		x.fail(refusal.Status, refusal.Reason)
		return
	} else if err != nil {
		x.writer.Abort()
		return
	}
	switch id, err := x.router.hub.Publish(a.channel(x), a.History, parameters.Get("event"), text); {
	case errors.Is(err, hub.ErrClosed):
		x.failForNow(err)
	case err != nil:
		x.fail(http.StatusBadRequest, "a message must be UTF-8, and its event one line of it")
	default:
		x.replyAs(http.StatusOK, "application/json", fmt.Appendf(nil, "{\"id\":\"%d\"}\n", id))
	}
}

func (a *hubRoute) isToken(authorization []byte) bool {
	const scheme = "Bearer "
	if !hasPrefix(authorization, scheme) {
		return false
	}
	hash := sha256.Sum256(bytes.TrimSpace(authorization[len(scheme):]))
	return subtle.ConstantTimeCompare(hash[:], a.tokenHash[:]) == 1
}

func (x *exchange) readPublished() ([]byte, error) {
	switch {
	case x.request.Body == nil:
		return nil, nil
	case x.request.Length > maxPublished:
		return nil, errBodyTooLarge
	}
	return io.ReadAll(&boundedBody{Body: x.boundedUpload(), room: maxPublished})
}

func (x *exchange) failForNow(cause error) {
	x.head.Header.Add("Retry-After", "1")
	x.fail(http.StatusServiceUnavailable, cause.Error())
}
