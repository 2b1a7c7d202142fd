package config

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/capacity"
)

// How a balancer's packets reach its servers.
const (
	DSR  = "dsr"  // by the server's link-layer address, so on the same link
	IPIP = "ipip" // inside another IP packet
)

// Balancer has the XDP program forward one address's flows to servers.
type Balancer struct {
	Position Position
	Name     string         // unique among balancers and upstreams
	Address  netip.AddrPort // never IPv4-mapped
	Protocol string         // "tcp" or "udp"
	Forward  string         // DSR or IPIP
	Servers  []BalancerServer
	Health   *BalancerHealth // nil: no probes
}

// BalancerServer is one member of a balancer, of the same address family.
type BalancerServer struct {
	Position Position
	Name     string // the address as the file spells it
	Address  netip.Addr
	Weight   int // at least 1
}

// BalancerHealth says how a balancer's servers are probed, each at its own address.
type BalancerHealth struct {
	Health
	Port uint16
}

// ProtocolNumber returns TCP or UDP.
func (b Balancer) ProtocolNumber() uint8 {
	if b.Protocol == "udp" {
		return UDP
	}
	return TCP
}

// decodeBalancers needs the interfaces, the upstreams and the listeners.
func (d *decoder) decodeBalancers(n *node) []Balancer {
	var balancers []Balancer
	servers, taken := 0, names{}
	for name, upstream := range d.config.Upstreams {
		taken[name] = upstream.Position // drain takes either kind of name
	}
	for _, item := range n.listOfAtMost(capacity.Balancers) {
		balancer := decodeBalancer(item)
		if rival, claimed := d.claimant(balancer, balancers); claimed {
			item.fail("%s %s is already claimed by %s; give one of them another address or port", balancer.Protocol, balancer.Address, rival)
			continue
		}
		taken.claim(item, "the name", balancer.Name)
		balancers = append(balancers, balancer)
		if servers += len(balancer.Servers); servers > capacity.Servers {
			item.fail("the balancers up to here have %d servers, and the kernel holds at most %d", servers, capacity.Servers)
			break
		}
	}
	if len(balancers) > 0 && len(d.config.Interfaces) == 0 {
		n.fail(`only the kernel can forward packets; name the NICs that receive them under "interfaces"`)
	}
	return balancers
}

// claimant finds who else names exactly the balancer's address. A listener on
// every address merely loses this one.
func (d *decoder) claimant(b Balancer, earlier []Balancer) (rival string, claimed bool) {
	for _, other := range earlier {
		if b.Address.IsValid() && other.Address == b.Address && other.Protocol == b.Protocol {
			return fmt.Sprintf("the balancer at %s", other.Position), true
		}
	}
	binds := func(address Address) bool { return slices.Contains(address.AddrPorts(), b.Address) }
	claims := func(c Claim) bool { return c.Prefix.IsSingleIP() && c.Ports.size() == 1 && c.Covers(b.Address) }
	for _, listener := range d.config.Listeners {
		if b.Protocol == "tcp" && (slices.ContainsFunc(listener.Addresses, binds) || slices.ContainsFunc(listener.Also, claims)) {
			return fmt.Sprintf("the listener at %s", listener.Position), true
		}
	}
	return "", false
}

func decodeBalancer(n *node) Balancer {
	b := Balancer{Position: n.position, Protocol: "tcp", Forward: DSR}
	s := n.section()
	read(s.require("address"), &b.Address, parseBalancedAddress)
	read(s.get("protocol"), &b.Protocol, oneOf("tcp", "udp"))
	if b.Address.IsValid() {
		b.Name = b.Address.String() + "/" + b.Protocol
	}
	read(s.get("name"), &b.Name, parseName)
	read(s.get("forward"), &b.Forward, oneOf(DSR, IPIP))
	b.Servers = decodeBalancerServers(s.require("servers"), b.Address.Addr())
	b.Health = decodeBalancerHealth(s.get("health"), b.Address.Port())
	s.finish()
	return b
}

func decodeBalancerServers(n *node, balanced netip.Addr) []BalancerServer {
	var servers []BalancerServer
	taken := names{}
	for _, item := range n.filledList() {
		server := BalancerServer{Position: item.position, Weight: 1}
		s := item.sectionOr("address")
		address := s.require("address")
		read(address, &server.Address, parseBalancerServer)
		read(s.get("weight"), &server.Weight, between(1, capacity.Weight))
		s.finish()
		switch {
		case !server.Address.IsValid() || !balanced.IsValid():
		case server.Address == balanced:
			item.fail("%s is the balancer's own address; give the address that only this server has", balanced)
		case server.Address.Is4() != balanced.Is4():
			item.fail("%s and the balancer's %s are of different families; give each family a balancer of its own", server.Address, balanced)
		default:
			server.Name = address.text
			taken.claim(item, "the server", server.Address.String())
			servers = append(servers, server)
		}
	}
	return servers
}

func decodeBalancerHealth(n *node, balancedPort uint16) *BalancerHealth {
	if n == nil || n.isOff() {
		return nil
	}
	port := int(balancedPort)
	s := n.sectionOr("path")
	read(s.get("port"), &port, parsePort)
	return &BalancerHealth{Health: decodeProbes(s, ProtocolHTTP), Port: uint16(port)}
}

func parseBalancedAddress(text string) (netip.AddrPort, error) {
	parsed, err := netip.ParseAddrPort(text)
	if err != nil || parsed.Port() == 0 {
		return netip.AddrPort{}, fmt.Errorf(`%s is not one address with a port; write "192.0.2.1:443" or "[2001:db8::1]:443"`, quote(text))
	}
	address, err := forwardable(parsed.Addr())
	return netip.AddrPortFrom(address, parsed.Port()), err
}

func parseBalancerServer(text string) (netip.Addr, error) {
	if _, err := netip.ParseAddrPort(text); err == nil {
		return netip.Addr{}, fmt.Errorf("%s has a port; leave it out, because a server gets each packet with the balancer's address and port", quote(text))
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%s is not an IP address; a balancer resolves no names", quote(text))
	}
	return forwardable(address)
}

func forwardable(address netip.Addr) (netip.Addr, error) {
	if address.Zone() != "" || !address.IsGlobalUnicast() {
		return netip.Addr{}, fmt.Errorf("%s is a wildcard, loopback, link-local, broadcast or multicast address, or has a zone; write one that can be routed", quote(address.String()))
	}
	return address.Unmap(), nil
}
