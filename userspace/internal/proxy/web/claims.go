package web

import (
	"bytes"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// claimNames are the fields that applications believe, because they expect only a proxy to write them.
var claimNames = []string{
	// The client's address.
	"forwarded", "forwarded-for", "x-forwarded", "x-real-ip", "client-ip", "x-client-ip", "true-client-ip", "x-true-client-ip",
	"x-cluster-client-ip", "x-original-forwarded-for", "x-originating-ip", "x-remote-ip", "x-remote-addr", "remote-addr",
	"proxy-client-ip", "wl-proxy-client-ip", "http-client-ip", "http-x-forwarded-for", "x-proxyuser-ip",
	"cf-connecting-ip", "cf-connecting-ipv6", "cf-pseudo-ipv4", "fastly-client-ip", "fly-client-ip", "do-connecting-ip",
	"cloudfront-viewer-address", "x-azure-clientip", "x-azure-socketip", "x-appengine-user-ip", "x-appengine-remote-addr",
	"x-envoy-external-address", "x-vercel-forwarded-for", "x-nf-client-connection-ip", "x-sucuri-clientip", "incap-client-ip",
	"x-0-client-ip",
	// The scheme, and a path that would replace the one that routes matched.
	"front-end-https", "x-url-scheme", "x-scheme", "x-original-url", "x-rewrite-url",
	// To a CGI program this is HTTP_PROXY, where its own requests go.
	"proxy",
	// Who has signed in. authentik's names are no family, since its pages send X-authentik-CSRF.
	"remote-user", "remote-groups", "remote-name", "remote-email", "x-remote-user", "gap-auth", "gap-signature",
	"x-authentik-username", "x-authentik-groups", "x-authentik-entitlements", "x-authentik-email", "x-authentik-name",
	"x-authentik-uid", "x-authentik-jwt",
}

// claimFamilies are how the names of further claims start.
var claimFamilies = [][]byte{[]byte("x-forwarded-"), []byte("x-auth-request-"), []byte("x-authentik-meta-"), []byte("x-webauth-")}

// longName stands for its own length and every greater one.
const longName = config.MaxForwardingName

// claims tells which fields a client has no say in, and which of them a trusted proxy has.
type claims struct {
	config.Forwarding
	// ownClientHeader is ClientHeader, unless upstreams get the client in that field anyway, or it is Forwarded.
	ownClientHeader []byte
	names           map[string]bool // folded
	// lengths has, for a name's first byte, a bit for each length of a claim. Most fields end there.
	lengths [256]uint64
}

func newClaims(settings config.Forwarding) *claims {
	c := &claims{Forwarding: settings, names: map[string]bool{}}
	names := slices.Concat(claimNames, settings.TrustedHeaders)
	if header := (message.Field{Name: []byte(settings.ClientHeader)}); len(header.Name) > 0 {
		names = append(names, settings.ClientHeader)
		if !header.Is(forwardedFor) && !header.Is(realIP) && !header.Is(forwarded) {
			c.ownClientHeader = header.Name
		}
	}
	for _, name := range names {
		c.names[fold([]byte(name))] = true
		c.lengths[foldByte(name[0])] |= 1 << len(name)
	}
	for _, family := range claimFamilies {
		c.lengths[family[0]] |= ^uint64(0) << len(family)
	}
	return c
}

// includes reports whether the field is a claim, in any spelling.
func (c *claims) includes(field message.Field) bool {
	name := field.Name
	if len(name) == 0 || c.lengths[foldByte(name[0])]>>min(len(name), longName)&1 == 0 {
		return false
	}
	var room [longName + 1]byte
	folded := appendFolded(room[:0], name[:min(len(name), len(room))])
	return c.names[string(folded)] || slices.ContainsFunc(claimFamilies, func(family []byte) bool { return bytes.HasPrefix(folded, family) })
}

// vouchedFor reports whether a trusted proxy's claim passes. A proxy overwrites only the usual spelling,
// so any other is its client's.
func (c *claims) vouchedFor(field message.Field) bool {
	return slices.ContainsFunc(c.TrustedHeaders, field.Is)
}
