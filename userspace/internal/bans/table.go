package bans

import (
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// Effect is what all the bans on one prefix add up to: the last expiry in each
// scope, which is zero if there is no ban and may be Forever.
type Effect struct {
	Prefix        netip.Prefix
	Host, Service time.Time
}

func (e Effect) entry() Entry {
	return Entry{Prefix: e.Prefix, Until: later(e.Host, e.Service)}
}

// A table holds one ban for each prefix and origin.
type table struct {
	// byPrefix's slices are replaced, never changed, so that snapshots and undo
	// lists can share them.
	byPrefix map[netip.Prefix][]report.Ban
	count    int
	recent   recentPrefixes
}

func (t *table) find(prefix netip.Prefix, origin string) (report.Ban, bool) {
	for _, ban := range t.byPrefix[prefix] {
		if ban.Origin == origin {
			return ban, true
		}
	}
	return report.Ban{}, false
}

func (t *table) apply(r record) {
	bans := slices.DeleteFunc(slices.Clone(t.byPrefix[r.Prefix]), func(ban report.Ban) bool {
		return ban.Origin == r.Origin
	})
	if !r.lift {
		bans = append(bans, r.Ban)
		t.recent.add(r.Prefix)
	}
	t.set(r.Prefix, bans)
}

func (t *table) set(prefix netip.Prefix, bans []report.Ban) {
	t.count += len(bans) - len(t.byPrefix[prefix])
	if len(bans) == 0 {
		delete(t.byPrefix, prefix)
	} else {
		t.byPrefix[prefix] = bans
	}
}

// effects returns the effect on every prefix.
func (t *table) effects() []Effect {
	effects := make([]Effect, 0, len(t.byPrefix))
	for prefix, bans := range t.byPrefix {
		effects = append(effects, effectOf(prefix, bans))
	}
	return effects
}

func effectOf(prefix netip.Prefix, bans []report.Ban) Effect {
	effect := Effect{Prefix: prefix}
	for _, ban := range bans {
		if ban.Scope == report.ScopeHost {
			effect.Host = later(effect.Host, until(ban))
		} else {
			effect.Service = later(effect.Service, until(ban))
		}
	}
	return effect
}

func entriesOf(effects []Effect) []Entry {
	entries := make([]Entry, len(effects))
	for i, effect := range effects {
		entries[i] = effect.entry()
	}
	return entries
}
