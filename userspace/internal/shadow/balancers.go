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
	if len(c.Balancers) == 0 {
		return nil
	}
	// What cannot be read only costs a warning.
	local, _ := localnet.Prefixes()
	listening, _ := localnet.Listeners()
	first, last, _ := localnet.ClientPorts()
	listening = slices.DeleteFunc(listening, func(l localnet.Listener) bool { return binds(c, l.Address) })
	for _, b := range c.Balancers {
		var loser string
		switch port := b.Address.Port(); {
		case !slices.ContainsFunc(local, func(p netip.Prefix) bool { return p.Contains(b.Address.Addr()) }):
			continue
		case b.Protocol == "tcp" && slices.ContainsFunc(listening, func(l localnet.Listener) bool { return accepts(l.Address, b.Address) }):
			loser = "another program that listens there (`ss -ltp` names it); reach that by another address, or move one of them"
		case first <= port && port <= last && !localnet.IsReserved(port):
			loser = "any of the host's own connections that gets that port; add it to net.ipv4.ip_local_reserved_ports"
		default:
			continue
		}
		problems = append(problems, config.Problem{Position: b.Position, Message: fmt.Sprintf("balancer %s takes %s from %s", b.Name, b.Address, loser)})
	}
	return problems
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
