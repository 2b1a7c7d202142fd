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

// identifyClient derives the one address and the one scheme that routes, limits, bans and upstreams see.
func (x *exchange) identifyClient() {
	sources := x.router.shared.Sources
	x.client, x.secure = x.peerAddress(), x.request.Peer.TLS != nil
	x.trustedPeer = x.client.IsValid() && sources.Trusted(x.client)
	if !x.trustedPeer {
		return
	}
	fields := x.request.Header.Fields
	if client := forwardedClient(fields, x.claims.ClientHeader, sources); client.IsValid() {
		x.client, x.named = client, true
	}
	x.secure = forwardedSecure(fields, x.secure)
}

// exempt reports whether limits pass the client by. To lie in a trusted range spares a proxy, but not
// a client that one names: anybody can send requests from a CDN's addresses.
func (x *exchange) exempt() bool {
	if !x.client.IsValid() {
		return false
	}
	if x.named {
		return x.router.shared.Sources.Allowed(x.client)
	}
	return x.router.shared.Sources.Exempt(x.client)
}

func (x *exchange) peerAddress() netip.Addr { return x.request.Peer.Remote.Addr().WithZone("") }

// clientEndpoint has port 0 for a client behind a proxy, whose port nobody has told us.
func (x *exchange) clientEndpoint() netip.AddrPort {
	if x.named && x.client != x.peerAddress() {
		return netip.AddrPortFrom(x.client, 0)
	}
	return netip.AddrPortFrom(x.client, x.request.Peer.Remote.Port())
}

// admitClient applies the route's allow, and keeps out a client that the packet filter cannot see,
// because a proxy stands before it.
func (x *exchange) admitClient() bool {
	if (x.relayed || x.named) && x.router.shared.Sources.Denied(x.client) {
		x.counters.denied.Add(1)
	} else if x.route.Allows(x.client) {
		return true
	}
	x.fail(http.StatusForbidden, "")
	return false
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
