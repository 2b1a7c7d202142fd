package bans

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const maxRecent = 64

// recentPrefixes is a ring of the prefixes that were banned last.
type recentPrefixes struct {
	ring [maxRecent]netip.Prefix
	next int
}

func (r *recentPrefixes) add(prefix netip.Prefix) {
	r.ring[r.next], r.next = prefix, (r.next+1)%maxRecent
}

// Summary counts the bans as Len does, and lists the recent ones. Its cost does not grow with the bans.
func (s *Store) Summary() report.BanSummary {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	prefixes := slices.Clone(s.table.recent.ring[:])
	if s.table.count <= maxRecent {
		prefixes = slices.Collect(maps.Keys(s.table.byPrefix))
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	recent, now := []report.Ban{}, time.Now()
	for _, prefix := range slices.Compact(prefixes) {
		recent = s.table.appendInForce(recent, prefix, now)
	}
	slices.SortFunc(recent, func(a, b report.Ban) int { return cmp.Or(b.Created.Compare(a.Created), byKey(a, b)) })
	return report.BanSummary{Count: s.table.count, Capacity: s.capacity, Recent: recent[:min(len(recent), maxRecent)]}
}
