package web

import (
	"bytes"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

const (
	forwarded      = "Forwarded"
	forwardedFor   = "X-Forwarded-For"
	forwardedHost  = "X-Forwarded-Host"
	forwardedProto = "X-Forwarded-Proto"
	realIP         = "X-Real-IP"
)

// The fields that we add share these names, and nobody changes a name's bytes.
var (
	forwardedForName   = []byte(forwardedFor)
	forwardedHostName  = []byte(forwardedHost)
	forwardedProtoName = []byte(forwardedProto)
	realIPName         = []byte(realIP)
	plainScheme        = []byte("http")
	secureScheme       = []byte("https")
)

// addForwarding tells the upstream who the client is and what it asked for, in place of the client's own claims.
func (x *exchange) addForwarding() {
	r, header := x.request, &x.request.Header
	header.Fields = slices.DeleteFunc(header.Fields, func(field message.Field) bool {
		return x.claims.includes(field) && (!x.trustedPeer || !x.claims.vouchedFor(field))
	})
	if x.client.IsValid() {
		x.scratch = x.client.AppendTo(x.scratch[:0])
		client := header.Keep(x.scratch)
		x.addClaim(forwardedForName, client)
		x.addClaim(realIPName, client)
		if x.named && x.claims.ownClientHeader != nil {
			x.addClaim(x.claims.ownClientHeader, client)
		}
	}
	x.addClaim(forwardedProtoName, x.scheme())
	if len(r.Host) > 0 {
		x.addClaim(forwardedHostName, r.Host)
	}
}

// addClaim gives way to a trusted proxy's field that has passed.
func (x *exchange) addClaim(name, value []byte) {
	header := &x.request.Header
	if x.trustedPeer && slices.ContainsFunc(header.Fields, func(field message.Field) bool { return bytes.EqualFold(field.Name, name) }) {
		return
	}
	header.Fields = append(header.Fields, message.Field{Name: name, Value: value})
}

func (x *exchange) scheme() []byte {
	if x.secure {
		return secureScheme
	}
	return plainScheme
}
