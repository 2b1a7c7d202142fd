package web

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
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

func (a *hubRoute) publish(x *exchange) {
	if !a.isToken(authorization(&x.request.Header, "Authorization")) {
		x.head.Header.Add("WWW-Authenticate", "Bearer")
		x.fail(http.StatusUnauthorized, "")
		return
	}
	_, query := splitTarget(x.request.Target)
	parameters, err := url.ParseQuery(string(bytes.TrimPrefix(query, []byte("?"))))
	if err != nil {
		x.fail(http.StatusBadRequest, "the query is malformed")
		return
	}
	text, err := a.readPublished(x)
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		x.fail(refusal.Status, refusal.Reason)
		return
	} else if err != nil {
		x.writer.Abort()
		return
	}
	switch id, err := x.router.hub.Publish(a.channel(x), a.History, parameters.Get("event"), text); {
	case errors.Is(err, hub.ErrClosed):
		a.failForNow(x, err)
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

func (a *hubRoute) readPublished(x *exchange) ([]byte, error) {
	switch {
	case x.request.Body == nil:
		return nil, nil
	case x.request.Length > maxPublished:
		return nil, errBodyTooLarge
	}
	return io.ReadAll(&boundedBody{Body: x.boundedUpload(), room: maxPublished})
}
