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
		p.packets(stats)
		p.losses(stats.Lost)
		p.maps(stats.Maps)
		p.balancers(stats.Balancers)
	}
}

func (p page) status(status report.Status) {
	p.gauge("build_info", "Always 1; the label holds the version.", "version")(1, status.Version)
	p.gauge("ready", "Whether every listener accepts and every interface is attached.")(oneIf(status.Ready))

	warnings := map[string]uint64{}
	for _, warning := range status.Warnings {
		warnings[warning.Code]++
	}
	p.gauge("warnings", "Warnings that status shows now.", "code").each(warnings)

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

func (p page) packets(stats *report.Stats) {
	p.counter("packets_total", "Packets that the XDP program saw.", "verdict").each(map[string]uint64{
		"passed": stats.Packets.Passed, "dropped": stats.Packets.Dropped,
		"forwarded": stats.Packets.Forwarded, "answered": stats.Packets.Answered,
	})
	p.counter("drops_total", "Packets that the XDP program dropped.", "reason").each(stats.Drops)
	p.counter("observed_drops_total", "Packets that would have been dropped but for observe mode.", "reason").each(stats.Observed)

	hits := p.counter("hits_total", "Packets that a list, rule or limit decided.", "kind", "name")
	for _, hit := range stats.Hits {
		hits(float64(hit.Packets), hit.Kind, hit.Name)
	}
	packets := p.counter("interface_packets_total", "Packets that the interface received.", "interface")
	bytes := p.counter("interface_bytes_total", "Bytes that the interface received.", "interface")
	for _, nic := range stats.Interfaces {
		packets(float64(nic.Packets), nic.Name)
		bytes(float64(nic.Bytes), nic.Name)
	}
}

func (p page) losses(lost report.Losses) {
	byReason := func(loss report.Loss) map[string]uint64 {
		return map[string]uint64{"backlog": loss.Backlog, "rate": loss.Rate, "refused": loss.Refused}
	}
	p.counter("bans_lost_total", "Automatic bans that were earned and not made.", "reason").each(byReason(lost.Bans))
	p.counter("marks_lost_total", "Marks on sources with too many connections that were not set or lifted.", "reason").each(byReason(lost.Marks))
}

func (p page) maps(maps []report.Map) {
	entries := p.gauge("map_entries", "Entries in the BPF map. An array is always full.", "map", "type")
	capacity := p.gauge("map_capacity", "Entries that the BPF map can hold.", "map", "type")
	memory := p.gauge("map_memory_bytes", "Kernel memory of the BPF map.", "map", "type")
	for _, m := range maps {
		entries(float64(m.Entries), m.Name, m.Type)
		capacity(float64(m.Capacity), m.Name, m.Type)
		memory(float64(m.Bytes), m.Name, m.Type)
	}
}

func (p page) balancers(balancers []report.BalancerStats) {
	state := p.gauge("balancer_server_state", "1 for the state that the server is in, 0 for the others.", "balancer", "server", "state")
	flows := p.gauge("balancer_server_flows", "Flows in use.", "balancer", "server")
	packets := p.counter("balancer_server_packets_total", "Packets forwarded to the server.", "balancer", "server")
	bytes := p.counter("balancer_server_bytes_total", "Bytes forwarded to the server.", "balancer", "server")
	for _, b := range balancers {
		for _, server := range b.Servers {
			address := server.Server.String()
			for _, possible := range []string{"up", "drained", "down"} {
				state(oneIf(server.State == possible), b.Name, address, possible)
			}
			flows(float64(server.Flows), b.Name, address)
			packets(float64(server.Packets), b.Name, address)
			bytes(float64(server.Bytes), b.Name, address)
		}
	}
}
