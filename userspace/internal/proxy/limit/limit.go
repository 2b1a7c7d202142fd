// Package limit meters the requests of each source against named rates, and counts those under way, in bounded memory.
package limit

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"time"
)

// A Rule is the allowance of each source: an IPv4 address or an IPv6 /64.
type Rule struct {
	// Name identifies the buckets. Limits of one name in one table share them.
	Name string
	// Requests are admitted for each Period, and Burst at once. All three must be positive.
	Requests int64
	Period   time.Duration
	Burst    int64
	// Bans has refusals make an offence: BanAfter of them within a minute or, if that is zero, more
	// than loading pages explains.
	Bans     bool
	BanAfter int
}

// keepingOn is past what a browser does. A page's refusals may be thousands, but they stop: six
// connections across an ocean ask for 1,000 images in 33 seconds. The count is there so that a flood
// need not last to be banned.
var keepingOn = threshold{events: 10_000, seconds: 40}

func (r Rule) offence() threshold {
	switch {
	case !r.Bans:
		return threshold{}
	case r.BanAfter == 0:
		return keepingOn
	}
	return threshold{events: r.BanAfter}
}

// A Verdict is the answer to one request.
type Verdict struct {
	// Wait is zero if the request is admitted, and otherwise the time until one will be.
	Wait time.Duration
	// Offence is set on the refusal that earns the rule's ban.
	Offence bool
	// Tight is set on a request that was refused, or admitted with next to nothing to spare.
	Tight bool
}

// A Limit applies a rule. Any goroutine may use it.
type Limit struct {
	table    *Table
	name     string
	id       uint64
	interval time.Duration // what one request costs
	credit   time.Duration // what a full bucket holds
	offence  threshold     // zero if the rule bans nobody
}

// maxCredit keeps the arithmetic of an absurd burst from overflowing.
const maxCredit = 100 * 365 * 24 * time.Hour

// Limit returns a limit whose buckets are in the table. It changes none of them.
func (t *Table) Limit(rule Rule) *Limit {
	interval := min(max(rule.Period/time.Duration(rule.Requests), 1), maxCredit)
	return &Limit{
		table:    t,
		name:     rule.Name,
		id:       maphash.String(t.seed, rule.Name),
		interval: interval,
		credit:   interval * min(time.Duration(rule.Burst), maxCredit/interval),
		offence:  rule.offence(),
	}
}

// Name returns the rule's name.
func (l *Limit) Name() string { return l.name }

// Take charges one request to the client's bucket, by the generic cell rate algorithm. A refused
// request costs nothing. now is the time since any fixed moment, the same for the whole table.
func (l *Limit) Take(client netip.Addr, now time.Duration) Verdict {
	id := key{limit: l.id, source: sourceOf(client)}
	shard := l.table.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	b := shard.find(id, now)
	b.requests++

	if b.interval != l.interval {
		l.adopt(b, now)
	}
	debt := max(b.fullAt-now, 0) + l.interval
	if debt <= l.credit {
		spare := now - (b.fullAt + l.interval - l.credit) // since it could first have been admitted
		b.fullAt = now + debt
		return Verdict{Tight: spare < max(l.interval/2, l.credit/10)}
	}
	return Verdict{Wait: debt - l.credit, Tight: true, Offence: l.offence.events > 0 && b.refusals.add(now, l.offence)}
}

// adopt is for a reload that changed the rate: the debt carries over as a number of requests, not as a time.
func (l *Limit) adopt(b *bucket, now time.Duration) {
	owed := float64(max(b.fullAt-now, 0)) / float64(max(b.interval, 1))
	b.fullAt = now + time.Duration(min(owed*float64(l.interval), float64(l.credit)))
	b.interval = l.interval
}

// Peek returns how many requests Take would admit now or, if none, its Wait. It changes nothing, and
// gives a stranger no bucket.
func (l *Limit) Peek(client netip.Addr, now time.Duration) (remaining int64, wait time.Duration) {
	id := key{limit: l.id, source: sourceOf(client)}
	b := l.table.shardOf(id).copyOf(id)
	if b.interval != l.interval {
		l.adopt(&b, now)
	}
	room := l.credit - max(b.fullAt-now, 0)
	return int64(max(room, 0) / l.interval), max(l.interval-room, 0)
}

// Strike counts one event against the client, and reports whether that makes so many within a
// minute. A limit of this name must not ban.
func (t *Table) Strike(name string, client netip.Addr, now time.Duration, events int) bool {
	return t.strike(name, client, now, threshold{events: events})
}

// StrikeSecond is Strike that counts each second once, however often it is called.
func (t *Table) StrikeSecond(name string, client netip.Addr, now time.Duration, seconds int) bool {
	return t.strike(name, client, now, threshold{seconds: seconds})
}

// Refuse counts a refusal that Take did not make along with those that it did, and reports whether it
// earns the rule's ban. The rule must ban, and needs no rate.
func (t *Table) Refuse(rule Rule, client netip.Addr, now time.Duration) bool {
	return t.strike(rule.Name, client, now, rule.offence())
}

func (t *Table) strike(name string, client netip.Addr, now time.Duration, offence threshold) bool {
	id := key{limit: maphash.String(t.seed, name), source: sourceOf(client)}
	shard := t.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()

	b := shard.find(id, now)
	b.requests++
	return b.refusals.add(now, offence)
}

// sourceOf packs an IPv6 /64, or an IPv4 address within the multicast range that no client has.
func sourceOf(client netip.Addr) uint64 {
	bytes := client.As16()
	if client.Unmap().Is4() {
		return 0xffffffff<<32 | uint64(binary.BigEndian.Uint32(bytes[12:]))
	}
	return binary.BigEndian.Uint64(bytes[:8])
}
