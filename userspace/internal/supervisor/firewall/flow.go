package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// complete checks a flow, and aims what it leaves open at the first listener
// that fits. A destination that stays open stands for any of the host's addresses.
func (p *policy) complete(flow report.Flow) (report.Flow, error) {
	flow.Source, flow.To = flow.Source.Unmap().WithZone(""), flow.To.Unmap().WithZone("")
	if !flow.Source.IsValid() {
		return flow, errors.New("the question has no source: give an IPv4 or IPv6 address")
	}
	if flow.To.IsValid() && flow.To.Is4() != flow.Source.Is4() {
		return flow, fmt.Errorf("%s cannot send to %s: give two addresses of one family", flow.Source, flow.To)
	}
	var err error
	if flow.Protocol, err = protocolName(flow.Protocol); err != nil {
		return flow, err
	}
	if flow.Interface == "" && len(p.config.Interfaces) > 0 {
		flow.Interface = p.config.Interfaces[0].Name
	}
	flow = p.aimAtBalancer(flow)
	if service, found := p.serviceFor(flow); found && hasPorts(flow) {
		flow.Port = service.Port()
		if !service.Addr().IsUnspecified() {
			flow.To = service.Addr()
		}
	}
	return flow, nil
}

func (p *policy) serviceFor(flow report.Flow) (netip.AddrPort, bool) {
	for _, service := range p.services {
		if fits(flow, service) {
			return service, true
		}
	}
	return p.steeredServiceFor(flow)
}

// fits reports whether the flow may go to the service, as far as it says where it goes.
func fits(flow report.Flow, service netip.AddrPort) bool {
	return service.Addr().Is4() == flow.Source.Is4() &&
		(flow.Port == 0 || flow.Port == service.Port()) &&
		(!flow.To.IsValid() || service.Addr().IsUnspecified() || flow.To == service.Addr())
}

// serves reports whether a completed flow goes to one of our own listeners. One
// that names no port asks about them, even if none is known.
func (p *policy) serves(flow report.Flow) bool {
	_, listening := p.serviceFor(flow)
	return flow.Protocol == "tcp" && (listening || flow.Port == 0 && !flow.To.IsValid())
}

func isDHCPReply(flow report.Flow) bool {
	if flow.Source.Is4() {
		return flow.Protocol == "udp" && flow.SourcePort == 67 && flow.Port == 68
	}
	return flow.Protocol == "udp" && flow.Port == 546 && (flow.SourcePort == 547 || flow.Source.IsLinkLocalUnicast())
}

func protocolName(protocol string) (string, error) {
	protocol = strings.ToLower(cmp.Or(protocol, "tcp"))
	number, err := strconv.ParseUint(protocol, 10, 8)
	switch {
	case protocol == "tcp" || number == uint64(config.TCP):
		return "tcp", nil
	case protocol == "udp" || number == uint64(config.UDP):
		return "udp", nil
	case protocol == "icmp" || err == nil:
		return protocol, nil
	}
	return "", fmt.Errorf("unknown protocol %q: use tcp, udp, icmp or a number from 0 to 255", protocol)
}

// protocolOf returns a completed flow's protocol number.
func protocolOf(flow report.Flow) uint8 {
	switch {
	case flow.Protocol == "tcp":
		return config.TCP
	case flow.Protocol == "udp":
		return config.UDP
	case flow.Protocol == "icmp" && flow.Source.Is4():
		return config.ICMP
	case flow.Protocol == "icmp":
		return config.ICMPv6
	}
	number, _ := strconv.ParseUint(flow.Protocol, 10, 8)
	return uint8(number)
}

func hasPorts(flow report.Flow) bool { return flow.Protocol == "tcp" || flow.Protocol == "udp" }

// matchRule reports whether a rule fits all that a completed flow says, and names
// what else the rule asks about that the flow leaves open.
func matchRule(rule config.Rule, flow report.Flow) (fits bool, open []string) {
	fits = (len(rule.Protocols) == 0 || slices.Contains(rule.Protocols, protocolOf(flow))) &&
		(len(rule.Interfaces) == 0 || slices.Contains(rule.Interfaces, flow.Interface)) &&
		holdsAddress(rule.From, flow.Source)
	ask := func(what string, given, holds bool) {
		if given {
			fits = fits && holds
		} else if !holds {
			open = append(open, what)
		}
	}
	ask("--to", flow.To.IsValid(), holdsAddress(rule.To, flow.To))
	ask("--port", flow.Port != 0, holdsPort(rule.Ports, flow.Port))
	ask("--source-port", flow.SourcePort != 0, holdsPort(rule.SourcePorts, flow.SourcePort))
	return fits, open
}

func matchLimit(limit config.SourceLimit, flow report.Flow) bool {
	return slices.Contains(limit.Protocols, protocolOf(flow)) && holdsPort(limit.Ports, flow.Port)
}

func holdsAddress(prefixes []netip.Prefix, address netip.Addr) bool {
	return len(prefixes) == 0 || slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

func holdsPort(ranges []config.Range, port uint16) bool {
	return len(ranges) == 0 || slices.ContainsFunc(ranges, func(ports config.Range) bool { return ports.Contains(int(port)) })
}
