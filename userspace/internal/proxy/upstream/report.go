package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Report describes the active set.
func (p *Pools) Report() report.Upstreams {
	groups := p.active.Load().groups
	all := report.Upstreams{Upstreams: []report.Upstream{}}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		described := report.Upstream{Name: name, Balance: groups[name].balance, Queue: groups[name].queue.describe()}
		inUse := groups[name].candidates(nil, nil)
		for _, m := range groups[name].members {
			server := m.describe()
			server.Standby = m.backup && len(inUse) > 0 && inUse[0].tier() == primaryUp
			described.Servers = append(described.Servers, server)
		}
		all.Upstreams = append(all.Upstreams, described)
	}
	return all
}

func (m *member) describe() report.UpstreamServer {
	active, total := m.requests()
	described := report.UpstreamServer{
		Server:   m.name.Server,
		Weight:   m.weight,
		Backup:   m.backup,
		Healthy:  true,
		Drained:  m.drained.Load(),
		Active:   active,
		Requests: uint64(total),
		Failures: m.failures.Load(),
	}
	described.Transport, described.Fallback = m.server.transport()
	if cause := m.health.whyDown(); cause != nil {
		described.Healthy, described.Error = false, cause.Error()
	}
	return described
}

// Warnings names each upstream that has no server in use or only backups, and each server that is reached by its fallback.
func (p *Pools) Warnings() (warnings []report.Warning) {
	for _, upstream := range p.Report().Upstreams {
		if cause := whyUnserved(upstream); cause != "" {
			warnings = append(warnings, report.Warning{Code: "upstream_down", Message: upstream.Name + ": " + cause})
		} else if isOnBackup(upstream) {
			warnings = append(warnings, report.Warning{Code: "upstream_backup", Message: upstream.Name + ": only backup servers are in use"})
		}
		for _, server := range upstream.Servers {
			if server.Fallback != "" {
				message := fmt.Sprintf("%s: %s is reached over TCP: %s", upstream.Name, server.Server, server.Fallback)
				warnings = append(warnings, report.Warning{Code: "rdma_fallback", Message: message})
			}
		}
	}
	return warnings
}

func isOnBackup(upstream report.Upstream) bool {
	return slices.ContainsFunc(upstream.Servers, func(server report.UpstreamServer) bool { return server.Backup && !server.Standby })
}

// whyUnserved is empty while any server is healthy and takes new clients.
func whyUnserved(upstream report.Upstream) (cause string) {
	for _, server := range upstream.Servers {
		switch {
		case server.Drained:
			cause = cmp.Or(cause, "every server is drained")
		case server.Weight == 0:
			cause = cmp.Or(cause, "every server is drained or has weight 0")
		case server.Healthy:
			return ""
		default:
			cause = fmt.Sprintf("every server is down or drained; %s: %s", server.Server, server.Error)
		}
	}
	return cause
}

// Failures returns how often a server could not be reached or broke off an exchange.
func (p *Pools) Failures() uint64 { return p.failures.Load() }
