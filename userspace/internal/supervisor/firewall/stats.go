package firewall

import (
	"cmp"
	"maps"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/balancer"
)

// Stats reads the XDP program's counters, which are zero if there is none. Its
// cost does not grow with the bans.
func (f *Firewall) Stats() (report.Stats, error) {
	stats := report.NewStats()
	for _, reason := range loader.DropReasons() {
		stats.Drops[reason], stats.Observed[reason] = 0, 0
	}
	datapath, err := f.runningDatapath()
	if err != nil || datapath == nil {
		return stats, err
	}
	counted, err := datapath.Stats()
	if err != nil {
		return stats, err
	}
	stats.Packets = report.Packets{Received: counted.Received(), Passed: counted.Passed, Dropped: counted.Dropped, Answered: counted.Answered, Forwarded: counted.Forwarded}
	maps.Copy(stats.Drops, counted.Drops)
	maps.Copy(stats.Observed, counted.Observed)
	for _, hit := range counted.Hits {
		stats.Hits = append(stats.Hits, report.Hit(hit))
	}
	renames := datapath.Renames()
	for _, nic := range counted.Interfaces {
		nic.Name = cmp.Or(renames[nic.Name], nic.Name)
		stats.Interfaces = append(stats.Interfaces, report.InterfaceStats(nic))
	}
	for _, m := range counted.Maps {
		stats.Maps = append(stats.Maps, report.Map{
			Name: m.Name, Type: m.Type, Entries: uint64(m.Entries), Capacity: uint64(m.Capacity), Bytes: m.Bytes,
		})
	}
	stats.Balancers, err = balancer.Stats(datapath)
	return stats, err
}

// Census counts the bans and describes the feeds, but for their hits. It reads no ban and no map.
func (f *Firewall) Census() (bans int, feeds []report.Feed) {
	return f.store.Len(), f.feeds.Report().Feeds
}
