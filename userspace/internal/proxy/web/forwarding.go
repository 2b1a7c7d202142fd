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
func (c *client) addForwarding(r *message.Request, claims *claims) {
	header := &r.Header
	header.Fields = slices.DeleteFunc(header.Fields, func(field message.Field) bool {
		return claims.includes(field) && (!c.trustedPeer || !claims.vouchedFor(field))
	})
	if c.address.IsValid() {
		var room [len("ffff:") * 8]byte
		address := header.Keep(c.address.AppendTo(room[:0]))
		c.addClaim(header, forwardedForName, address)
		c.addClaim(header, realIPName, address)
		if c.named && claims.ownClientHeader != nil {
			c.addClaim(header, claims.ownClientHeader, address)
		}
	}
	c.addClaim(header, forwardedProtoName, c.scheme())
	if len(r.Host) > 0 {
		c.addClaim(header, forwardedHostName, r.Host)
	}
}

// addClaim gives way to a trusted proxy's field that has passed.
func (c *client) addClaim(header *message.Header, name, value []byte) {
	if c.trustedPeer && slices.ContainsFunc(header.Fields, func(field message.Field) bool { return bytes.EqualFold(field.Name, name) }) {
		return
	}
	header.Fields = append(header.Fields, message.Field{Name: name, Value: value})
}
