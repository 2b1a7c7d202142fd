package config

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/internal/capacity"
)

const (
	maxConnections = 10_000_000
	secondsToBan   = 60 // ban_after counts the seconds of one minute
)

func (d *decoder) decodeSourceLimits(n *node, observe bool) []SourceLimit {
	var limits []SourceLimit
	taken := names{}
	listening := listenerPorts(d.config.Listeners)
	for _, item := range n.listOfAtMost(capacity.Limits) {
		errorsBefore := len(d.errors)
		limit := decodeSourceLimit(item, observe)
		limit.Name = taken.claimOrDerive(item, limit.Name, limit.derivedName())
		if len(d.errors) == errorsBefore {
			named := limit.Ports != nil
			limit.Ports = limit.portsOr(item, listening)
			limit.DefaultPorts = !named && limit.Ports != nil
		}
		if len(d.errors) == errorsBefore {
			d.checkEnforceable(item, limit, listening)
		}
		if len(d.errors) == errorsBefore && len(d.config.Interfaces) > 0 {
			limit.checkFitsKernel(item)
		}
		limits = append(limits, limit)
	}
	return limits
}

func decodeSourceLimit(n *node, observe bool) SourceLimit {
	limit := SourceLimit{Position: n.position, BanAfter: defaultBanAfter}
	s := n.section()
	read(s.get("name"), &limit.Name, parseName)
	limit.Protocols = decodeProtocols(s.get("protocol"))
	limit.Ports = decodePorts(s.get("ports"), limit.Protocols)
	packets, opened, open := s.get("packets"), s.get("new_connections"), s.get("connections")
	limit.Packets, limit.NewConnections = decodeRate(packets), decodeRate(opened)
	read(open, &limit.Connections, orNone(between(0, maxConnections)))
	if packets == nil && opened == nil && open == nil {
		s.lacks(`"packets", "new_connections" or "connections"`)
	}
	if limit.Protocols == nil {
		if limit.Protocols = []uint8{TCP}; packets != nil && limit.Ports != nil {
			limit.Protocols = []uint8{TCP, UDP}
		}
	}
	ban, banAfter := s.get("ban"), s.get("ban_after")
	read(ban, &limit.Ban, parseTimeout)
	read(banAfter, &limit.BanAfter, between(1, secondsToBan))
	limit.Observe = decodeMode(s.get("mode"), observe)
	s.finish()

	if banAfter != nil && ban == nil {
		banAfter.fail(`needs "ban", which says for how long`)
	}
	if limit.Ban > 0 && limit.Packets.Count > 0 {
		ban.fail(`anyone can forge packets in another's name, so "packets" never bans; put "ban" on a limit of connections alone`)
	}
	if limit.NewConnections.Count+limit.Connections > 0 && !slices.Contains(limit.Protocols, TCP) {
		n.fail(`only tcp has connections; limit other protocols with "packets"`)
	}
	return limit
}

func listenerPorts(listeners []Listener) []Range {
	var ports []Range
	for _, listener := range listeners {
		for _, claim := range listener.Also {
			ports = append(ports, claim.Ports.without(listener.ExceptPorts)...)
		}
		for _, address := range listener.Addresses {
			for _, bound := range address.Endpoints() {
				ports = append(ports, Range{int(bound.Port()), int(bound.Port())})
			}
		}
	}
	return mergeRanges(ports)
}

// portsOr returns the limit's ports, which are the listeners' unless it names some.
func (l SourceLimit) portsOr(n *node, listening []Range) []Range {
	tcp, udp := slices.Contains(l.Protocols, TCP), slices.Contains(l.Protocols, UDP)
	switch {
	case l.Ports != nil || !tcp && !udp:
		return l.Ports
	case slices.ContainsFunc(l.Protocols, lacksPorts):
		n.fail("tcp and udp are limited by port; give the other protocols a limit of their own")
	case listening == nil:
		n.fail(`needs "ports", because no listener has one; "1-65535" names them all`)
	case !tcp:
		n.decoder.warn(n.position, `with no "ports", this limit covers only the listeners' port numbers; "1-65535" names them all`)
	}
	return listening
}

// checkEnforceable refuses what nothing would count. The kernel sees packets to
// any port, and the engine only the connections that it accepts.
func (d *decoder) checkEnforceable(n *node, limit SourceLimit, listening []Range) {
	foreign := slices.IndexFunc(limit.Ports, func(ports Range) bool { return !ports.within(listening) })
	ours := slices.ContainsFunc(listening, func(a Range) bool {
		return slices.ContainsFunc(limit.Ports, a.overlaps)
	})
	engineKey := "connections"
	if limit.Ban > 0 {
		engineKey = "ban"
	}
	switch filtered := len(d.config.Interfaces) > 0; {
	case !filtered && limit.Packets.Count > 0:
		n.fail(`only the kernel can limit packets; name the NICs to filter under "interfaces"`)
	case !filtered && foreign >= 0:
		n.fail(`only the kernel can limit port %s, which is not a listener's; name the NICs to filter under "interfaces"`, limit.Ports[foreign])
	case limit.Ban == 0 && limit.Connections == 0:
	case !ours:
		n.fail(`%q counts the connections that our own listeners accept, and none of them is on these ports; remove it`, engineKey)
	case foreign >= 0:
		d.warn(n.position, "%q has no effect on port %s, which is not a listener's", engineKey, limit.Ports[foreign])
	}
}

// derivedName returns a name such as "limit tcp 80,443 #1f3a9c0e", from the
// traffic that the file names and the bounds that it sets.
func (l SourceLimit) derivedName() string {
	digest := sha256.Sum256(fmt.Append(nil, l.Protocols, l.Ports, l.Packets, l.NewConnections, l.Connections))
	return fmt.Sprintf("limit %s #%x", trafficLabel(l.Protocols, l.Ports), digest[:4])
}

// checkFitsKernel refuses here, with a line, what would otherwise fail only at a start.
func (l SourceLimit) checkFitsKernel(n *node) {
	if len(l.Ports) > capacity.LimitPorts {
		n.fail("covers %d port ranges, and a limit holds at most %d; merge some", len(l.Ports), capacity.LimitPorts)
	}
	for _, rate := range []Rate{l.Packets, l.NewConnections} {
		if rate.Count > 0 && float64(rate.Period)/float64(rate.Count)*float64(rate.Burst) > float64(capacity.Refill) {
			n.fail("a burst of %d takes over %.0f hours to refill; lower it, or raise the rate", rate.Burst, capacity.Refill.Hours())
		}
	}
}
