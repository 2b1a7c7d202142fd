package bans

import (
	"iter"
	"net/netip"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Effect is what all the bans on one prefix add up to: the last expiry in each
// scope, which is zero if there is no ban and may be Forever.
type Effect struct {
	Prefix        netip.Prefix
	Host, Service time.Time
}

func (e Effect) entry() banset.Entry {
	return banset.Entry{Prefix: e.Prefix, Until: later(e.Host, e.Service)}
}

// A table holds one ban for each prefix and origin.
type table struct {
	byPrefix map[netip.Prefix]*held
	count    int
	observed int // of count, those for which Observed holds
	recent   recentPrefixes
}

// A held is a ban as the table keeps it, and leads to the later ones on its prefix.
// It never changes, so records and undo lists can share it.
type held struct {
	*terms
	created, expires time.Time
	next             *held
}

// maxShared bounds the terms that a packer remembers. Past it they are only shared less.
const maxShared = 256

// A packer makes bans small, by sharing their terms. The zero value is ready.
type packer struct{ shared map[terms]*terms }

// pack returns the record that sets a normalized ban.
func (p *packer) pack(ban report.Ban) record {
	shared := p.shared[termsOf(ban)]
	if shared == nil {
		if len(p.shared)%maxShared == 0 {
			p.shared = map[terms]*terms{}
		}
		// The strings may be parts of a longer one.
		shared = &terms{
			scope: report.Scope(strings.Clone(string(ban.Scope))), origin: strings.Clone(ban.Origin),
			reason: strings.Clone(ban.Reason), node: strings.Clone(ban.Node), automatic: ban.Automatic,
		}
		p.shared[*shared] = shared
	}
	return record{prefix: ban.Prefix, held: &held{terms: shared, created: ban.Created, expires: until(ban)}}
}

func (h *held) inForce(now time.Time) bool { return h.expires.After(now) }

// all yields h, unless it is nil, and the bans that it leads to.
func (h *held) all() iter.Seq[*held] {
	return func(yield func(*held) bool) {
		for ban := h; ban != nil && yield(ban); {
			ban = ban.next
		}
	}
}

func (h *held) count() (all, observed int) {
	for ban := range h.all() {
		if all++; ban.observed() {
			observed++
		}
	}
	return all, observed
}

// replace returns the bans of the other origins, followed by last.
func (h *held) replace(origin string, last *held) *held {
	if h == nil {
		return last
	}
	rest := h.next.replace(origin, last)
	if h.origin == origin {
		return rest
	}
	return &held{h.terms, h.created, h.expires, rest}
}

// find returns nil if there is no such ban.
func (t *table) find(prefix netip.Prefix, origin string) *held {
	for ban := range t.byPrefix[prefix].all() {
		if ban.origin == origin {
			return ban
		}
	}
	return nil
}

// appendInForce appends the bans on exactly this prefix that have yet to expire.
func (t *table) appendInForce(bans []report.Ban, prefix netip.Prefix, now time.Time) []report.Ban {
	for ban := range t.byPrefix[prefix].all() {
		if ban.inForce(now) {
			bans = append(bans, record{prefix: prefix, held: ban}.ban())
		}
	}
	return bans
}

// apply returns what the prefix had before.
func (t *table) apply(r record) (before *held) {
	var added *held
	if !r.lift {
		added = r.held
		t.recent.add(r.prefix)
	}
	before = t.byPrefix[r.prefix]
	t.set(r.prefix, before.replace(r.origin, added))
	return before
}

func (t *table) set(prefix netip.Prefix, bans *held) {
	had, hadObserved := t.byPrefix[prefix].count()
	has, hasObserved := bans.count()
	t.count += has - had
	t.observed += hasObserved - hadObserved
	switch {
	case bans == nil:
		if delete(t.byPrefix, prefix); t.count == 0 {
			t.byPrefix = nil // a map never shrinks
		}
	case t.byPrefix == nil:
		t.byPrefix = map[netip.Prefix]*held{prefix: bans}
	default:
		t.byPrefix[prefix] = bans
	}
}

// records yields a record for each ban.
func (t *table) records(yield func(record) bool) {
	for prefix, bans := range t.byPrefix {
		for ban := bans; ban != nil; ban = ban.next {
			if !yield(record{prefix: prefix, held: ban}) {
				return
			}
		}
	}
}

// effects yields the effects on these prefixes, a stride at a time and always in the same slice.
func (t *table) effects(prefixes iter.Seq[netip.Prefix]) iter.Seq[[]Effect] {
	return func(yield func([]Effect) bool) {
		var some []Effect
		for prefix := range prefixes {
			if some = append(some, t.effect(prefix)); len(some) == stride {
				if !yield(some) {
					return
				}
				some = some[:0]
			}
		}
		if len(some) > 0 {
			yield(some)
		}
	}
}

func (t *table) effect(prefix netip.Prefix) Effect {
	effect := Effect{Prefix: prefix}
	for ban := range t.byPrefix[prefix].all() {
		if ban.scope == report.ScopeHost {
			effect.Host = later(effect.Host, ban.expires)
		} else {
			effect.Service = later(effect.Service, ban.expires)
		}
	}
	return effect
}
