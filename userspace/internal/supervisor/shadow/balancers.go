package shadow

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/internal/localnet"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// Balancers names those that take packets which the host itself would have used. It is
// no error: a node may hold an address only to answer ARP for it.
func Balancers(c *config.Config) (problems []config.Problem) {
	warn := func(b config.Balancer, loser string) {
		problems = append(problems, config.Problem{Position: b.Position, Message: fmt.Sprintf("balancer %s takes %s from %s", b.Name, b.Address, loser)})
	}
	own := onOwnAddresses(c)
	shadowing := overListeners(c, own)
	for _, b := range own {
		if slices.ContainsFunc(shadowing, func(other config.Balancer) bool { return other.Name == b.Name }) {
			warn(b, "another program that listens there (`ss -ltp` names it); reach that by another address, or move one of them")
		} else if isClientPort(b.Address.Port()) {
			warn(b, "any of the host's own connections that gets that port; add it to net.ipv4.ip_local_reserved_ports")
		}
	}
	return problems
}

// onOwnAddresses returns the balancers whose addresses the host has, as far as that can be read.
func onOwnAddresses(c *config.Config) []config.Balancer {
	if len(c.Balancers) == 0 {
		return nil
	}
	local, _ := localnet.Prefixes()
	return slices.DeleteFunc(slices.Clone(c.Balancers), func(b config.Balancer) bool {
		return !slices.ContainsFunc(local, func(p netip.Prefix) bool { return p.Contains(b.Address.Addr()) })
	})
}

// overListeners returns those of onOwnAddresses at whose address another program listens.
func overListeners(c *config.Config, own []config.Balancer) []config.Balancer {
	if len(own) == 0 {
		return nil
	}
	listening, _ := localnet.Listeners()
	listening = slices.DeleteFunc(listening, func(l localnet.Listener) bool { return binds(c, l.Address) })
	return slices.DeleteFunc(slices.Clone(own), func(b config.Balancer) bool {
		return b.Protocol != "tcp" || !slices.ContainsFunc(listening, func(l localnet.Listener) bool { return accepts(l.Address, b.Address) })
	})
}

func isClientPort(port uint16) bool {
	first, last, _ := localnet.ClientPorts()
	return first <= port && port <= last && !localnet.IsReserved(port)
}

// binds goes by the configuration, since check cannot know a daemon's sockets.
func binds(c *config.Config, bound netip.AddrPort) bool {
	for _, listener := range c.Listeners {
		for _, address := range listener.Addresses {
			if slices.Contains(address.AddrPorts(), bound) {
				return true
			}
		}
	}
	return false
}

func accepts(bound, destination netip.AddrPort) bool {
	return bound == destination ||
		bound.Addr().IsUnspecified() && bound.Addr().Is4() == destination.Addr().Is4() && bound.Port() == destination.Port()
}
