package balancer

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Describe gives each balancer's servers with their health and load.
func (s *Set) Describe() ([]report.Upstream, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	described := []report.Upstream{}
	if len(s.balancers) == 0 {
		return described, nil
	}
	running, err := s.kernel.Balancers()
	if err != nil {
		return nil, fmt.Errorf("read the balancers' counters: %w", err)
	}
	counters := map[string]map[netip.Addr]loader.ServerStats{}
	for _, b := range running {
		counters[b.Name] = map[netip.Addr]loader.ServerStats{}
		for _, server := range b.Servers {
			counters[b.Name][server.Address] = server
		}
	}
	for _, b := range s.balancers {
		entry := report.Upstream{Name: b.Name, Balance: report.BalanceMaglev}
		for _, server := range b.Servers {
			entry.Servers = append(entry.Servers, s.describeServer(b, server, counters[b.Name][server.Address]))
		}
		described = append(described, entry)
	}
	return described, nil
}

func (s *Set) describeServer(b config.Balancer, server config.BalancerServer, counted loader.ServerStats) report.UpstreamServer {
	described := report.UpstreamServer{
		Server: server.Name, Weight: server.Weight, Transport: b.Forward, Healthy: true, Drained: s.member(b, server.Address).drained,
		Active: int64(counted.Flows), Forwarded: &report.Forwarded{Packets: counted.Packets, Bytes: counted.Bytes},
	}
	if err := s.whyDown(b, server.Address); err != nil {
		described.Healthy, described.Error = false, err.Error()
	}
	return described
}

// Status sums each balancer up, and warns of what keeps packets from its servers.
// filtered holds the NICs that run the XDP program.
func (s *Set) Status(filtered []report.Interface) (balancers []report.Balancer, warnings []report.Warning) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	warn := func(code, format string, args ...any) {
		warnings = append(warnings, report.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
	}
	balancers = []report.Balancer{}
	for _, b := range s.balancers {
		summary := report.Balancer{Name: b.Name, Address: b.Address, Protocol: b.Protocol, Forward: b.Forward, Servers: len(b.Servers)}
		var exits []string
		for _, server := range b.Servers {
			way := s.paths.to(server.Address)
			if err := way.problemFor(b.Forward); err != nil {
				warn("balancer_unreachable", "%s", unreachable(b, server, err))
			} else if way.nic != "" && !slices.Contains(exits, way.nic) {
				exits = append(exits, way.nic)
			}
			if s.stateOf(b, server.Address).Admits == loader.AllFlows {
				summary.InUse++
			}
		}
		for _, exit := range exits {
			if !slices.ContainsFunc(filtered, func(nic report.Interface) bool { return nic.Name == exit }) {
				warn("balancer_interface", "balancer %s sends through %s, which runs no XDP program, and many drivers then discard the packets; list it under \"interfaces\"", b.Name, exit)
			}
		}
		if summary.InUse == 0 {
			warn("balancer_no_server", "every server of balancer %s is down or drained, so new flows drop as %s; `cutwater upstreams` says why", b.Name, report.ReasonNoServer)
		}
		balancers = append(balancers, summary)
	}
	if s.unpublished != nil {
		warn("balancer_stale", "%v", s.unpublished)
	}
	return balancers, warnings
}

// Stats turns the kernel's counters into the report's. It needs no Set, so it works with no daemon.
func Stats(kernel Kernel) ([]report.BalancerStats, error) {
	states := map[loader.Admission]string{loader.NoFlows: "down", loader.OwnFlows: "drained", loader.AllFlows: "up"}
	running, err := kernel.Balancers()
	stats := []report.BalancerStats{}
	for _, b := range running {
		entry := report.BalancerStats{Name: b.Name}
		for _, server := range b.Servers {
			entry.Servers = append(entry.Servers, report.BalancerServerStats{
				Server: server.Address, State: states[server.Admits], Flows: uint64(server.Flows),
				Forwarded: report.Forwarded{Packets: server.Packets, Bytes: server.Bytes},
			})
		}
		stats = append(stats, entry)
	}
	return stats, err
}
