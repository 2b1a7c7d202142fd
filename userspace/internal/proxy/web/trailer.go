package web

import (
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// screenTrailer keeps the client's claims out of the trailer too, which some servers merge with the header.
func (a *proxy) screenTrailer(x *exchange, body message.Body) message.Body {
	if r := x.request; body == nil || r.Version != message.HTTP2 && r.Length != message.UnknownLength {
		return body // in HTTP/1 only chunks can have one
	}
	x.screened = screenedBody{body, x.route, x.listener.claims, x.grant}
	return &x.screened
}

type screenedBody struct {
	message.Body
	route  *route
	claims *claims
	grant  *grant
}

func (b *screenedBody) Trailer() *message.Header {
	trailer := b.Body.Trailer()
	if trailer == nil {
		return nil
	}
	trailer.Fields = slices.DeleteFunc(trailer.Fields, func(field message.Field) bool {
		return b.claims.includes(field) || field.Is("Authorization") || b.route.overrides(field)
	})
	if b.grant != nil {
		removeFolded(trailer, b.grant.reserved)
	}
	return trailer
}
