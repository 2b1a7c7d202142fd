package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// RDMA is the Network of an address on an RDMA fabric. Its ports are apart from TCP's.
const RDMA = "rdma"

const rdmaPrefix = RDMA + "://"

// UsesRDMA reports whether any listener or server has an RDMA address.
func (c *Config) UsesRDMA() bool {
	for _, upstream := range c.Upstreams {
		if slices.ContainsFunc(upstream.Servers, func(s Server) bool { return s.Address.IsRDMA() }) {
			return true
		}
	}
	return slices.ContainsFunc(c.Listeners, func(l Listener) bool { return slices.ContainsFunc(l.Addresses, Address.IsRDMA) })
}

// IsRDMA reports whether the address is on an RDMA fabric.
func (a Address) IsRDMA() bool { return a.Network == RDMA }

// Endpoints is AddrPorts for RDMA too.
func (a Address) Endpoints() []netip.AddrPort {
	if endpoint, err := netip.ParseAddrPort(a.Address); a.IsRDMA() && err == nil {
		return []netip.AddrPort{endpoint}
	}
	return a.AddrPorts()
}

func parseRDMAListenAddress(text string) (Address, error) {
	endpoint, err := netip.ParseAddrPort(strings.TrimPrefix(text, rdmaPrefix))
	if err != nil || endpoint.Port() == 0 || endpoint.Addr().Zone() != "" {
		return Address{}, fmt.Errorf(`%s is not an RDMA address; write the IP address of the device's interface and a port, as in "rdma://192.0.2.1:7471"`, quote(text))
	}
	return Address{RDMA, netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port()).String()}, nil
}

// decodeFallback returns where a server is reached over TCP while RDMA fails.
func decodeFallback(n *node, server Server) string {
	fallback, ok := parse(n, parseServerURL)
	scheme, _, _ := strings.Cut(strings.ToLower(server.URL), "+"+rdmaPrefix)
	switch {
	case !ok || server.URL == "":
	case !server.Address.IsRDMA():
		n.fail("only an RDMA server has a fallback, and %s is none; list both under \"servers\"", quote(server.URL))
	case !strings.HasPrefix(strings.ToLower(fallback.URL), scheme+"://"):
		n.fail("a fallback speaks its server's protocol over TCP, so %s must start with %s://", quote(fallback.URL), scheme)
	default:
		return fallback.Address.Address
	}
	return ""
}
