package metrics

import (
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (p page) supervisor(figures *report.Figures) {
	p.status(figures.Status)
	p.gauge("last_reload_successful", "Whether the last reload was applied; 1 before the first.")(oneIf(!figures.ReloadFailed))
	p.gauge("bans", "Bans, one for each prefix and origin.")(float64(figures.Bans))
	p.feeds(figures.Feeds)
	if stats := figures.Stats; stats != nil {
		p.declared(stats)
		p.balancerStates(stats.Balancers)
	}
}

func (p page) status(status report.Status) {
	p.gauge("build_info", "Always 1; the label holds the version.", "version")(1, status.Version)
	p.gauge("ready", "Whether every listener accepts and every interface is attached.")(oneIf(status.Ready))

	warnings := map[string]uint64{}
	for _, warning := range status.Warnings {
		warnings[warning.Code]++
	}
	for code, count := range warnings {
		p.gauge("warnings", "Warnings that status shows now.", "code")(float64(count), code)
	}

	attached := p.gauge("interface_attached", "Whether the XDP program filters the interface.", "interface")
	for _, nic := range status.Interfaces {
		attached(oneIf(nic.Mode != report.Absent), nic.Name)
	}

	expiry := p.gauge("certificate_expiry_timestamp_seconds", "When the certificate expires, in Unix time.", "source", "location", "name")
	seen := map[[3]string]bool{}
	for _, c := range status.Certificates {
		labels := [3]string{c.Source, c.Location, strings.Join(c.Names[:min(len(c.Names), 1)], "")}
		if c.Expires != nil && !seen[labels] {
			seen[labels] = true
			expiry(timestamp(*c.Expires), labels[:]...)
		}
	}
}

func (p page) feeds(feeds []report.Feed) {
	up := p.gauge("feed_up", "Whether the feed has a list, and the last attempt to renew it worked.", "feed")
	prefixes := p.gauge("feed_prefixes", "Prefixes in force, after carve-outs.", "feed")
	updated := p.gauge("feed_updated_timestamp_seconds", "When the list in force was written or first downloaded, in Unix time.", "feed")
	for _, feed := range feeds {
		up(oneIf(feed.Updated != nil && feed.Error == ""), feed.Name)
		prefixes(float64(feed.Prefixes), feed.Name)
		if feed.Updated != nil {
			updated(timestamp(*feed.Updated), feed.Name)
		}
	}
}

func (p page) balancerStates(balancers []report.BalancerStats) {
	state := p.gauge("balancer_server_state", "1 for the state that the server is in, 0 for the others.", "balancer", "server", "state")
	for _, b := range balancers {
		for _, server := range b.Servers {
			for _, possible := range []string{"up", "drained", "down"} {
				state(oneIf(server.State == possible), b.Name, server.Server.String(), possible)
			}
		}
	}
}
