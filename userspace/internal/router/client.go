package router

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/cutwater/cutwater/protocols/message"
)

// identifyClient derives the one address that routes, limits, bans and upstreams see.
func (x *exchange) identifyClient() {
	sources := x.router.host.Sources
	x.client = x.peerAddress()
	x.trustedPeer = x.client.IsValid() && sources.Trusted(x.client)
	if x.trustedPeer {
		x.client = forwardedClient(x.request.Header.Fields, x.client, sources)
	}
}

func (x *exchange) peerAddress() netip.Addr { return x.request.Peer.Remote.Addr().WithZone("") }

// clientEndpoint has port 0 for a client behind a proxy, whose port nobody has told us.
func (x *exchange) clientEndpoint() netip.AddrPort {
	if x.trustedPeer && x.client != x.peerAddress() {
		return netip.AddrPortFrom(x.client, 0)
	}
	return netip.AddrPortFrom(x.client, x.request.Peer.Remote.Port())
}

// admitClient keeps out a client that the packet filter cannot see, because a proxy stands before it.
func (x *exchange) admitClient() bool {
	behindProxy := x.relayed || x.trustedPeer && x.client != x.peerAddress()
	if !behindProxy || !x.router.host.Sources.Denied(x.client) {
		return true
	}
	x.counters.denied.Add(1)
	x.fail(http.StatusForbidden, "")
	return false
}

// forwardedClient returns the rightmost hop of X-Forwarded-For that is not trusted: whatever stands
// to its left, the client may have written. If the list ends or turns unreadable first, the answer
// is the last hop that was read.
func forwardedClient(fields []message.Field, peer netip.Addr, sources Sources) netip.Addr {
	client := peer
	for _, field := range slices.Backward(fields) {
		if !field.Is(forwardedFor) {
			continue
		}
		for list := field.Value; len(list) > 0; {
			comma := bytes.LastIndexByte(list, ',')
			text := bytes.Trim(list[comma+1:], " \t")
			list = list[:max(comma, 0)]
			if len(text) == 0 {
				continue
			}
			hop, ok := parseHop(text)
			if !ok {
				return client
			}
			if client = hop; !sources.Trusted(client) {
				return client
			}
		}
	}
	return client
}

// parseHop reads an address as proxies write them: bare, or with a port or brackets, or both.
func parseHop(text []byte) (netip.Addr, bool) {
	if text[0] == '[' {
		text, _, _ = bytes.Cut(text[1:], []byte("]"))
	} else if host, port, ok := bytes.Cut(text, []byte(":")); ok && bytes.IndexByte(port, ':') < 0 {
		text = host
	}
	// The string does not outlive the call, and a copy would be an allocation for each request.
	address, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(text), len(text)))
	return address.WithZone("").Unmap(), err == nil
}
