package web

import (
	"bytes"
	"iter"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

// A client has the one address and the one scheme that routes, limits, bans and upstreams see.
type client struct {
	address     netip.Addr // not valid on a Unix socket
	trustedPeer bool
	named       bool // by the trusted peer's client_header
	secure      bool // it used TLS, to us or to a trusted proxy
}

// identify believes only a trusted peer about who stands behind it.
func (c *client) identify(r *message.Request, l *listener) {
	sources := l.router.shared.Sources
	c.address, c.secure = peerAddress(r.Peer), r.Peer.TLS != nil
	c.trustedPeer = c.address.IsValid() && sources.Trusted(c.address)
	if !c.trustedPeer {
		return
	}
	if address := forwardedClient(r.Header.Fields, l.claims.ClientHeader, sources); address.IsValid() {
		c.address, c.named = address, true
	}
	c.secure = forwardedSecure(r.Header.Fields, c.secure)
}

// exempt reports whether limits pass the client by. To lie in a trusted range spares a proxy, but not
// a client that one names: anybody can send requests from a CDN's addresses.
func (c *client) exempt(sources routing.Sources) bool {
	if !c.address.IsValid() {
		return false
	}
	if c.named {
		return sources.Allowed(c.address)
	}
	return sources.Exempt(c.address)
}

func peerAddress(peer *message.Peer) netip.Addr { return peer.Remote.Addr().WithZone("") }

// endpoint has port 0 for a client behind a proxy, whose port nobody has told us.
func (c *client) endpoint(peer *message.Peer) netip.AddrPort {
	if c.named && c.address != peerAddress(peer) {
		return netip.AddrPortFrom(c.address, 0)
	}
	return netip.AddrPortFrom(c.address, peer.Remote.Port())
}

func (c *client) scheme() []byte {
	if c.secure {
		return secureScheme
	}
	return plainScheme
}

// admitClient applies the route's allow, and keeps out a client that the packet filter cannot see,
// because a proxy stands before it.
func (x *exchange) admitClient(r *route) bool {
	if x.isDenied() {
		if x.detour == nil { // or it has been counted
			x.counters.Denied.Add(1)
		}
	} else if r.Allows(x.client.address) {
		return true
	}
	x.fail(http.StatusForbidden, "")
	return false
}

func (x *exchange) isDenied() bool {
	return (x.listener.relayed || x.client.named) && x.router.shared.Sources.Denied(x.client.address)
}

// lastFirst yields the items of a field's comma-separated lists, from the nearest proxy's backwards.
func lastFirst(fields []message.Field, name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, field := range slices.Backward(fields) {
			if !field.Is(name) {
				continue
			}
			for list := field.Value; len(list) > 0; {
				comma := bytes.LastIndexByte(list, ',')
				item := bytes.Trim(list[comma+1:], " \t")
				list = list[:max(comma, 0)]
				if len(item) > 0 && !yield(item) {
					return
				}
			}
		}
	}
}

// forwardedSecure returns what the nearest proxy says of its client's connection, or else ours.
func forwardedSecure(fields []message.Field, ours bool) bool {
	for scheme := range lastFirst(fields, forwardedProto) {
		is := message.Field{Name: scheme}.Is
		return is("https") || is("wss") || ours && !is("http") && !is("ws")
	}
	return ours
}

// forwardedClient returns the rightmost hop of the named field that is not trusted: whatever stands
// to its left, the client may have written. If the list ends or turns unreadable first, the answer
// is the last hop that was read, or no address.
func forwardedClient(fields []message.Field, name string, sources routing.Sources) (client netip.Addr) {
	for text := range lastFirst(fields, name) {
		if strings.EqualFold(name, forwarded) {
			text = forParameter(text)
		}
		hop, ok := parseHop(text)
		if !ok {
			break
		}
		client = hop
		if !sources.Trusted(client) {
			break
		}
	}
	return client
}

// forParameter returns the "for" of one element of Forwarded (RFC 7239), or nil. It pays no heed to
// quotes around separators, so that one which a client left open cannot swallow the proxy's element.
func forParameter(element []byte) []byte {
	for pair := range bytes.SplitSeq(element, []byte(";")) {
		name, value, _ := bytes.Cut(bytes.Trim(pair, " \t"), []byte("="))
		if bytes.EqualFold(name, []byte("for")) {
			return bytes.Trim(value, `"`)
		}
	}
	return nil
}

// parseHop reads an address as proxies write them: bare, or with a port or brackets, or both.
func parseHop(text []byte) (netip.Addr, bool) {
	if bytes.HasPrefix(text, []byte("[")) {
		text, _, _ = bytes.Cut(text[1:], []byte("]"))
	} else if host, port, ok := bytes.Cut(text, []byte(":")); ok && bytes.IndexByte(port, ':') < 0 {
		text = host
	}
	// The string does not outlive the call, and a copy would be an allocation for each request.
	address, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(text), len(text)))
	return address.WithZone("").Unmap(), err == nil
}
