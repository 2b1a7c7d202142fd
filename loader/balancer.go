package loader

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
)

const (
	smallestMTU, largestMTU = 576, 65535
	largestVLAN             = 4094

	ipv4HeaderSize, ipv6HeaderSize = 20, 40
)

// Balancer forwards the packets for one address to its servers, in XDP. Its flows
// and counters survive Apply as long as Address and Protocol stay.
type Balancer struct {
	Name     string
	Address  netip.AddrPort
	Protocol uint8 // unix.IPPROTO_TCP or unix.IPPROTO_UDP
	// IPIP wraps each packet in an IP header of the server's family. Otherwise
	// only the Ethernet header changes, for a server on the link (direct return).
	IPIP    bool
	Servers []Server // their order does not matter
}

// Server is one of a balancer's servers.
type Server struct {
	Address netip.Addr
	Weight  int // 1 to 1,000
	ServerState
}

// ServerState is what SetServers can change without loading a program.
type ServerState struct {
	Admits Admission
	Hop    Hop // may be zero if the server admits NoFlows
}

// Admission says which flows a server gets.
type Admission uint8

const (
	// NoFlows is for a server that is down or out of reach. Its flows move to others.
	NoFlows Admission = iota
	// OwnFlows drains a server: it keeps its flows and gets no new ones.
	OwnFlows
	// AllFlows gives a server its share of the new flows too.
	AllFlows
)

// Hop is the way to a server. The program asks neither routes nor neighbours,
// so it needs no sysctl and works while the daemon is dead.
type Hop struct {
	Interface int        // the index of the NIC or bond to send from; for a VLAN, of the one beneath
	VLAN      uint16     // the 802.1Q tag to send with; 0 is none
	From, To  [6]byte    // our Ethernet address, and the server's or the gateway's
	Source    netip.Addr // for IPIP: our address, of the server's family
	MTU       int        // of the route, with no allowance for IPIP
}

// front is what a balancer claims, and its identity from one policy to the next.
type front struct {
	Address  netip.AddrPort
	Protocol uint8
}

func frontOf(address netip.AddrPort, protocol uint8) front {
	return front{netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port()), protocol}
}

func (b Balancer) front() front { return frontOf(b.Address, b.Protocol) }

func checkBalancers(balancers []Balancer) error {
	names, fronts, servers := map[string]bool{}, map[front]bool{}, 0
	for _, b := range balancers {
		if names[b.Name] || fronts[b.front()] {
			return fmt.Errorf("balancer %q has the name, or the address and protocol, of another", b.Name)
		}
		if err := b.check(); err != nil {
			return fmt.Errorf("balancer %q: %w", b.Name, err)
		}
		names[b.Name], fronts[b.front()] = true, true
		servers += len(b.Servers)
	}
	if len(balancers) > capacity.Balancers || servers > capacity.Servers {
		return fmt.Errorf("%d balancers with %d servers are too many: there is room for %d with %d", len(balancers), servers, capacity.Balancers, capacity.Servers)
	}
	return nil
}

func (b Balancer) check() error {
	if address := b.front().Address; !address.IsValid() || address.Addr().IsUnspecified() || address.Port() == 0 {
		return fmt.Errorf("%v is not one address and port", b.Address)
	}
	if b.Protocol != unix.IPPROTO_TCP && b.Protocol != unix.IPPROTO_UDP {
		return fmt.Errorf("protocol %d is neither TCP nor UDP", b.Protocol)
	}
	seen := map[[16]byte]bool{}
	for _, server := range b.Servers {
		if !server.Address.IsValid() || seen[server.Address.As16()] {
			return fmt.Errorf("server %v is not an address, or is listed twice", server.Address)
		}
		seen[server.Address.As16()] = true
		if err := server.check(b.IPIP); err != nil {
			return fmt.Errorf("server %v: %w", server.Address, err)
		}
	}
	return nil
}

func (s Server) check(ipip bool) error {
	switch hop := s.Hop; {
	case s.Weight < 1 || s.Weight > capacity.Weight:
		return fmt.Errorf("weight %d is not from 1 to %d", s.Weight, capacity.Weight)
	case s.Admits > AllFlows:
		return fmt.Errorf("admission %d is unknown", s.Admits)
	case s.Admits == NoFlows:
		return nil
	case hop.Interface < 1 || hop.VLAN > largestVLAN:
		return fmt.Errorf("interface %d with VLAN %d is no way to it", hop.Interface, hop.VLAN)
	case hop.MTU < smallestMTU:
		return fmt.Errorf("the way to it has an MTU of %d, and needs %d", hop.MTU, smallestMTU)
	case ipip && (!hop.Source.IsValid() || hop.Source.Unmap().Is4() != s.Address.Unmap().Is4()):
		return fmt.Errorf("IPIP needs a source address of its family, not %v", hop.Source)
	}
	return nil
}

// BalancerStats is a balancer as the kernel has it now.
type BalancerStats struct {
	Name    string
	Servers []ServerStats // in the policy's order
}

// ServerStats counts what was forwarded to a server since it joined its balancer.
type ServerStats struct {
	Server
	Packets, Bytes uint64 // bytes of the clients' IP packets
	// Flows are the TCP connections that the client has not closed and has used
	// in the last five minutes, or the UDP flows used in the last minute.
	Flows int
}

// Choice is where a flow's next packet would go.
type Choice struct {
	Balancer string     // "" if none claims the destination
	Server   netip.Addr // zero if the packet would drop as no_server
	Known    bool       // the flow table decided, not Maglev
}
