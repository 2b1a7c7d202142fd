package proxy

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// quotaBuckets bounds the sources whose rates and strikes are remembered.
const quotaBuckets = 1 << 16

// quotas applies firewall.limits to accepted connections. XDP drops most of the excess earlier, but
// only a completed handshake proves a source, so open connections and bans are reckoned here.
type quotas struct {
	enqueue  func(ipc.Event)
	current  atomic.Pointer[[]quota]
	buckets  func() *limit.Table // made when a configuration first needs it
	started  time.Time
	refusals limit.Refusals

	seed   maphash.Seed
	shards [gateShards]usageShard
}

// A quota is one limit, as far as it concerns connections.
type quota struct {
	config.SourceLimit
	rate *limit.Limit // nil without new_connections
}

// A usageShard has an entry only while a connection is open, so descriptors bound it.
type usageShard struct {
	mu    sync.Mutex
	usage map[usageKey]usage
}

// A usageKey has the limit's name, so that counts carry over a reload.
type usageKey struct {
	limit  string
	source netip.Prefix
}

type usage struct {
	open     int
	markedAt time.Time // when XDP was last told that the source is over the limit
}

// A claim is the counts that one connection is part of.
type claim struct {
	source netip.Addr
	limits []string
}

func newQuotas(enqueue func(ipc.Event)) *quotas {
	q := &quotas{
		enqueue: enqueue,
		buckets: sync.OnceValue(func() *limit.Table { return limit.NewTable(quotaBuckets) }),
		started: time.Now(),
		seed:    maphash.MakeSeed(),
	}
	q.configure(nil)
	for i := range q.shards {
		q.shards[i].usage = map[usageKey]usage{}
	}
	return q
}

func (q *quotas) configure(limits []config.SourceLimit) {
	var next []quota
	for _, settings := range limits {
		if len(settings.Protocols) > 0 && !slices.Contains(settings.Protocols, unix.IPPROTO_TCP) {
			continue
		}
		added := quota{SourceLimit: settings}
		if rate := settings.NewConnections; rate.Count > 0 {
			rule := limit.Rule{Name: settings.Name, Requests: int64(rate.Count), Period: rate.Period, Burst: int64(rate.Burst)}
			added.rate = q.buckets().Limit(rule)
		}
		if added.rate != nil || added.Connections > 0 {
			next = append(next, added)
		}
	}
	q.current.Store(&next)
}

func (q *quotas) exist() bool { return len(*q.current.Load()) > 0 }

func (q *quotas) overLimit() []report.OverLimit { return q.refusals.Recent(time.Since(q.started)) }

// claim charges a new connection to every quota of its port. A claim that is not nil must be released.
func (q *quotas) claim(source netip.Addr, port uint16, now time.Time) (claimed *claim, admitted bool) {
	claimed = &claim{source: source}
	current := *q.current.Load()
	for i := range current {
		if one := &current[i]; one.covers(port) && !q.charge(one, claimed, now) {
			q.release(claimed, now)
			return nil, false
		}
	}
	if len(claimed.limits) == 0 {
		return nil, true
	}
	return claimed, true
}

func (one *quota) covers(port uint16) bool {
	holds := func(r config.Range) bool { return r.Contains(int(port)) }
	return len(one.Ports) == 0 || slices.ContainsFunc(one.Ports, holds)
}

// charge reports whether the quota admits the connection. Behind XDP a source never gets far over a
// limit, so what counts towards a ban is reaching it.
func (q *quotas) charge(one *quota, claimed *claim, now time.Time) bool {
	elapsed := now.Sub(q.started)
	var reached, over bool
	reason := report.ReasonConnectionRate
	if one.rate != nil {
		verdict := one.rate.Take(claimed.source, elapsed)
		reached, over = verdict.Tight, verdict.Wait > 0
	}
	if one.Connections > 0 && (!over || one.Observe) {
		open := q.open(one, claimed, now)
		if !over {
			reason = report.ReasonConnections
		}
		reached, over = reached || open >= one.Connections, over || open > one.Connections
	}
	if over {
		q.refusals.Note(claimed.source, one.Name, reason, one.Observe, elapsed)
	}
	if one.Observe {
		return true
	}
	if reached && one.Ban > 0 && q.buckets().StrikeSecond(one.Name, claimed.source, elapsed, one.BanAfter) {
		q.enqueue(ipc.Event{Offence: &ipc.Offence{Client: claimed.source, Limit: one.Name, Firewall: true}})
	}
	return !over
}

// open returns how many connections the source has with this one. It counts the connection unless the
// quota refuses it.
func (q *quotas) open(one *quota, claimed *claim, now time.Time) int {
	key := usageKey{one.Name, banset.Source(claimed.source)}
	shard := q.shardOf(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	used := shard.usage[key]
	open := used.open + 1
	if open > one.Connections && now.Sub(used.markedAt) > ipc.MarkLifetime/2 {
		used.markedAt = now
		q.enqueue(ipc.Event{Mark: &ipc.Mark{Client: claimed.source, Limit: one.Name, Over: true}})
	}
	if open <= one.Connections || one.Observe {
		used.open = open
		claimed.limits = append(claimed.limits, one.Name)
	}
	shard.usage[key] = used
	return open
}

// release lifts a live mark too, so that a source need not wait to use the room that it has made.
func (q *quotas) release(claimed *claim, now time.Time) {
	for _, name := range claimed.limits {
		key := usageKey{name, banset.Source(claimed.source)}
		shard := q.shardOf(key)
		shard.mu.Lock()
		used := shard.usage[key]
		if now.Sub(used.markedAt) < ipc.MarkLifetime {
			q.enqueue(ipc.Event{Mark: &ipc.Mark{Client: claimed.source, Limit: name}})
		}
		if used.open > 1 {
			shard.usage[key] = usage{open: used.open - 1}
		} else {
			delete(shard.usage, key)
		}
		shard.mu.Unlock()
	}
}

func (q *quotas) shardOf(key usageKey) *usageShard {
	return &q.shards[maphash.Comparable(q.seed, key.source)%gateShards]
}
