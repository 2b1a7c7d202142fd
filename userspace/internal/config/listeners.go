package config

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

func (d *decoder) decodeListeners(n *node) []Listener {
	var listeners []Listener
	taken := names{}
	for i, item := range n.list() {
		listeners = append(listeners, d.decodeListener(item, i, taken))
	}
	return listeners
}

func (d *decoder) decodeListener(n *node, index int, taken names) Listener {
	listener := Listener{Position: n.position, Protocol: ProtocolHTTP}
	s := n.section()
	listener.Addresses = d.decodeListenAddresses(s.require("address"))
	if len(listener.Addresses) > 0 {
		listener.Name = listener.Addresses[0].String()
	}
	read(s.get("name"), &listener.Name, parseName)
	taken.claim(n, "the name", listener.Name)
	d.decodeAlso(s, &listener, index)
	if protocol := s.get("protocol"); protocol != nil {
		listener.Protocol = anyProtocol
		read(protocol, &listener.Protocol, oneOf(ProtocolHTTP, ProtocolTCP, ProtocolRPC))
	}
	read(s.get("proxy_protocol"), &listener.ProxyProtocol, parseBool)
	listener.Timeouts = decodeListenerTimeouts(s.get("timeouts"), listener.Protocol)
	listener.MaxRequestLine = decodeMaxRequestLine(s.get("max_request_line"), listener.Protocol)
	listener.Routes = d.decodeRoutes(s.get("routes").list(), listenerScope(listener.Name, listener.Protocol))
	listener.TLS = d.decodeListenerTLS(s.get("tls"), listener)
	s.finish()
	if len(listener.Routes) == 0 {
		d.warn(n.position, "this listener has no routes, so it %s", withNoRoute[listener.Protocol])
	}
	return listener
}

var withNoRoute = map[string]string{
	ProtocolHTTP: "answers every request with 404",
	ProtocolTCP:  "closes every connection",
	ProtocolRPC:  "refuses every call",
}

// checkProxyProtocolIsTrusted refuses a listener that would believe nobody's
// header. Who may reach a Unix socket is for its file's mode to say.
func (d *decoder) checkProxyProtocolIsTrusted() {
	trusts := func(feed Feed) bool { return feed.Action == FeedTrust }
	if len(d.config.TrustedProxies) > 0 || slices.ContainsFunc(d.config.Firewall.Feeds, trusts) {
		return
	}
	hasPeers := func(address Address) bool { return address.Network != "unix" }
	for _, listener := range d.config.Listeners {
		if listener.ProxyProtocol && slices.ContainsFunc(listener.Addresses, hasPeers) {
			d.fail(listener.Position, `proxy_protocol: only a trusted proxy's header is believed; list the proxies under "trusted_proxies", or in a feed whose action is trust`)
		}
	}
}

func decodeListenerTimeouts(n *node, protocol string) ListenerTimeouts {
	timeouts := ListenerTimeouts{Header: 10 * time.Second, Idle: 75 * time.Second}
	s := n.sectionFor(protocol, listenerTimeoutKeys)
	read(s.get("header"), &timeouts.Header, parseTimeout)
	read(s.get("idle"), &timeouts.Idle, parseTimeout)
	s.finish()
	return timeouts
}

// The bounds and the default of max_request_line.
const (
	shortestRequestLine = 1 << 10
	// LongestRequestLine is the most that a listener may allow.
	LongestRequestLine = 64 << 10
	defaultRequestLine = 8 << 10
)

func parseMaxRequestLine(text string) (int, error) {
	size, err := parseSize(text)
	if err == nil && (size < shortestRequestLine || size > LongestRequestLine) {
		err = fmt.Errorf("%s is not from 1KiB to 64KiB", quote(text))
	}
	return int(size), err
}

func decodeMaxRequestLine(n *node, protocol string) int {
	size := defaultRequestLine
	if n != nil && protocol != ProtocolHTTP && protocol != anyProtocol {
		n.fail("is for http listeners, and this one's protocol is %s; remove it", protocol)
	}
	read(n, &size, parseMaxRequestLine)
	return size
}

func (d *decoder) decodeListenAddresses(n *node) []Address {
	var addresses []Address
	for _, item := range n.filledList() {
		if address, ok := d.decodeListenAddress(item); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (d *decoder) decodeListenAddress(n *node) (Address, bool) {
	address, ok := parse(n, parseListenAddress)
	if !ok {
		return address, false
	}
	address = n.resolveSocket(address)
	rival, taken := d.sockets.claim(address, n)
	if taken {
		n.fail("%s overlaps %s at %s; only one of them can listen there", quote(n.text), quote(rival.text), rival.position)
	}
	return address, !taken
}

// sockets remembers who listens where. The kernel would not object to an
// overlap, since every socket has SO_REUSEPORT: it would split the traffic.
type sockets map[socketKey]*node

// socketKey is one bound address or, by its host, a summary of a family's port.
type socketKey struct{ family, host, port string }

const (
	wildcardHost = "*" // the unspecified address is bound
	someHost     = "?" // any address is bound
)

// claim records that owner listens on address, unless a rival overlaps it.
func (s sockets) claim(address Address, owner *node) (rival *node, taken bool) {
	var held, conflicts []socketKey
	if address.Network == "unix" {
		held = []socketKey{{"unix", address.Address, ""}}
		conflicts = held
	}
	for _, bound := range address.Endpoints() {
		family := strconv.Itoa(bound.Addr().BitLen())
		if address.IsRDMA() {
			family += RDMA
		}
		key := func(host string) socketKey {
			return socketKey{family, host, strconv.Itoa(int(bound.Port()))}
		}
		if bound.Addr().IsUnspecified() {
			held = append(held, key(someHost), key(wildcardHost))
			conflicts = append(conflicts, key(someHost))
		} else {
			held = append(held, key(someHost), key(bound.Addr().String()))
			conflicts = append(conflicts, key(wildcardHost), key(bound.Addr().String()))
		}
	}
	for _, key := range conflicts {
		if rival, taken := s[key]; taken {
			return rival, true
		}
	}
	for _, key := range held {
		s[key] = owner
	}
	return nil, false
}
