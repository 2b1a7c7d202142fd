package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// Why returns the verdict that a new connection would get. It takes the steps of
// the XDP program's filter, in the same order, and needs no kernel.
func (f *Firewall) Why(flow report.Flow) (report.Why, error) {
	policy := f.policy.Load()
	flow, err := policy.complete(flow)
	if err != nil {
		return report.Why{}, err
	}
	why := report.Why{Address: flow.Source, Verdict: report.VerdictPass, Flow: flow}
	source := netip.PrefixFrom(flow.Source, flow.Source.BitLen())
	covering := f.store.Covering(source)
	if len(covering) > 0 {
		why.Ban = &covering[0]
	}

	if isDHCPReply(flow) {
		why.Name = "dhcp"
		return why, nil
	}
	if entry, trusted := policy.trustedEntry(source); trusted {
		why.Name, why.File, why.Line = "trusted_proxies", entry.Position.File, entry.Position.Line
		return why, nil
	}
	for _, ban := range covering {
		if ban.Scope == report.ScopeHost || policy.serves(flow) {
			why.Verdict, why.Reason = report.VerdictDrop, report.ReasonBan
			why.Name, why.Expires, why.Ban = ban.Origin, ban.Expires, &ban
			break
		}
	}
	return why, nil
}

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
	if service, found := p.serviceFor(flow); found {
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
	return netip.AddrPort{}, false
}

// fits reports whether the flow may go to the service, as far as it says where it goes.
func fits(flow report.Flow, service netip.AddrPort) bool {
	bothFamilies := service.Addr() == netip.IPv6Unspecified()
	return (bothFamilies || service.Addr().Is4() == flow.Source.Is4()) &&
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
	case protocol == "tcp" || number == unix.IPPROTO_TCP:
		return "tcp", nil
	case protocol == "udp" || number == unix.IPPROTO_UDP:
		return "udp", nil
	case protocol == "icmp" || err == nil:
		return protocol, nil
	}
	return "", fmt.Errorf("unknown protocol %q: use tcp, udp, icmp or a number from 0 to 255", protocol)
}
