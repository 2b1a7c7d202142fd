package balancer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	smallestMTU = 576 // the least that the loader takes
	// No IPv6 sender goes below 1280 bytes, whatever "too big" says.
	smallestIPv6TunnelMTU = 1280 + 40
)

// A route is what the host's routing table says of one server.
type route struct {
	hop     loader.Hop // without To, which the neighbour table gives
	next    neighbour
	gateway netip.Addr // zero on the link
	nic     string     // the name of hop.Interface
}

// A survey is one look at the host's tables. It reads each link, and each link's neighbours, once.
type survey struct {
	netlink    *netlink.Handle
	links      map[int]netlink.Link
	neighbours map[int]map[netip.Addr]netlink.Neigh
}

func newSurvey(handle *netlink.Handle) survey {
	return survey{handle, map[int]netlink.Link{}, map[int]map[netip.Addr]netlink.Neigh{}}
}

func (s survey) routeTo(server netip.Addr) (route, error) {
	found, err := s.netlink.RouteGet(server.AsSlice())
	switch {
	case err != nil:
		return route{}, fmt.Errorf("there is no route to it (%w); add one with `ip route add`", err)
	case len(found) == 0 || found[0].Type != unix.RTN_UNICAST:
		return route{}, errors.New("it is this host's own address, or a broadcast address; a balancer forwards only to other machines")
	}
	var r route
	gateway := found[0].Gw
	if via, ok := found[0].Via.(*netlink.Via); ok { // an IPv4 route with an IPv6 gateway
		gateway = via.Addr
	}
	r.gateway, r.hop.Source = addressOf(gateway), addressOf(found[0].Src)
	r.next = neighbour{found[0].LinkIndex, cmp.Or(r.gateway, server)}
	r.hop.MTU = found[0].MTU
	return r, s.leaveBy(found[0].LinkIndex, &r)
}

// leaveBy fills in what the route's link decides.
func (s survey) leaveBy(index int, r *route) error {
	link, err := s.link(index)
	if err != nil {
		return err
	}
	own := link.Attrs()
	r.hop.MTU = min(cmp.Or(r.hop.MTU, own.MTU), own.MTU)
	switch {
	case own.EncapType != "ether" || len(own.HardwareAddr) != len(r.hop.From):
		return fmt.Errorf("its route leaves by %s, which is not Ethernet", own.Name)
	case r.hop.MTU < smallestMTU:
		return fmt.Errorf("its route has an MTU of %d, and needs %d", r.hop.MTU, smallestMTU)
	}
	copy(r.hop.From[:], own.HardwareAddr)

	// A VLAN whose parent is in another namespace can only be sent through as it is.
	if vlan, ok := link.(*netlink.Vlan); ok && own.NetNsID < 0 {
		if link, err = s.link(own.ParentIndex); err != nil {
			return err
		}
		if _, stacked := link.(*netlink.Vlan); stacked || vlan.VlanProtocol != netlink.VLAN_PROTOCOL_8021Q {
			return fmt.Errorf("its route leaves by %s, and a balancer can add only one 802.1Q tag", own.Name)
		}
		r.hop.VLAN = uint16(vlan.VlanId)
	}
	r.hop.Interface, r.nic = link.Attrs().Index, link.Attrs().Name
	return nil
}

func (s survey) link(index int) (netlink.Link, error) {
	if s.links[index] == nil {
		link, err := s.netlink.LinkByIndex(index)
		if err != nil {
			return nil, fmt.Errorf("cannot read its route's interface: %w", err)
		}
		s.links[index] = link
	}
	return s.links[index], nil
}

func addressOf(raw []byte) netip.Addr {
	address, _ := netip.AddrFromSlice(raw)
	return address.Unmap()
}

// suits says why a way of forwarding cannot use the route.
func (r route) suits(forward string) error {
	switch {
	case forward == config.DSR && r.gateway.IsValid():
		return fmt.Errorf("it is not on the link, which direct return needs: its route goes through %s; use `forward: ipip`", r.gateway)
	case forward == config.IPIP && !r.hop.Source.IsGlobalUnicast():
		return errors.New("this host has no address to send IPIP to it from; give the interface a routable one of its family")
	case forward == config.IPIP && r.hop.Source.Is6() && r.hop.MTU < smallestIPv6TunnelMTU:
		return fmt.Errorf("its route has an MTU of %d, and IPIP over IPv6 needs %d", r.hop.MTU, smallestIPv6TunnelMTU)
	}
	return nil
}

// Check names the servers that this host's routes cannot reach. It sends nothing,
// and needs no privilege.
func Check(balancers []config.Balancer) (problems []config.Problem) {
	tables := newSurvey(&netlink.Handle{})
	for _, b := range balancers {
		for _, server := range b.Servers {
			r, err := tables.routeTo(server.Address)
			if err = cmp.Or(err, r.suits(b.Forward)); err != nil {
				problems = append(problems, unreachable(b, server, err))
			}
		}
	}
	return problems
}

func unreachable(b config.Balancer, server config.BalancerServer, cause error) config.Problem {
	return config.Problem{Position: server.Position, Message: fmt.Sprintf("balancer %s cannot use %s: %v", b.Name, server.Name, cause)}
}
