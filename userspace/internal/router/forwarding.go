package router

import (
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

const (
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

// addForwarding tells the upstream who the client is and what it asked for. A trusted proxy's word
// on the scheme and the host stands.
func (x *exchange) addForwarding() {
	r, header := x.request, &x.request.Header
	header.Fields = slices.DeleteFunc(header.Fields, func(field message.Field) bool {
		return isUnbelieved(field, x.trustedPeer)
	})
	if x.client.IsValid() {
		x.scratch = x.client.AppendTo(x.scratch[:0])
		client := header.Keep(x.scratch)
		header.Fields = append(header.Fields,
			message.Field{Name: forwardedForName, Value: client}, message.Field{Name: realIPName, Value: client})
	}
	if !x.trustedPeer || !header.Has(forwardedProto) {
		header.Fields = append(header.Fields, message.Field{Name: forwardedProtoName, Value: x.scheme()})
	}
	if len(r.Host) > 0 && (!x.trustedPeer || !header.Has(forwardedHost)) {
		header.Fields = append(header.Fields, message.Field{Name: forwardedHostName, Value: r.Host})
	}
}

func (x *exchange) scheme() []byte {
	if x.request.Peer.TLS != nil {
		return secureScheme
	}
	return plainScheme
}

// isUnbelieved reports whether the field makes a claim about the client that must not pass.
func isUnbelieved(field message.Field, trustedPeer bool) bool {
	name := field.Name
	if len(name) < len(realIP) || name[0]|0x20 != 'x' && name[0]|0x20 != 'f' {
		return false // most fields end here
	}
	if isSpelling(name, "x-forwarded-for") || isSpelling(name, "x-real-ip") {
		return true
	}
	const family = "x-forwarded-"
	claims := field.Is("Forwarded") || isSpelling(name[:min(len(name), len(family))], family)
	// A proxy overwrites only the usual spelling, so one with "_" is its client's.
	return claims && (!trustedPeer || slices.Contains(name, '_'))
}

// isSpelling ignores case, and takes "_" for "-" as the servers in CGI's tradition do.
func isSpelling(spelling []byte, name string) bool {
	if len(spelling) != len(name) {
		return false
	}
	for i, c := range spelling {
		if c == '_' {
			c = '-'
		}
		if lower(c) != lower(name[i]) {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
