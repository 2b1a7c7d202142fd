package upstream

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// usualMembers is the most servers that are chosen among without allocating.
const usualMembers = 64

// admitNext counts a call in at the next server to try, and appends that to tried. It returns no
// server if none is left, or if the queue turns the call away, and then puts the cause in refusal.
// The caller ends the load.
func (g *Group) admitNext(room waitingRoom, call *Call, tried []*member, refusal *error) (*member, *load, []*member) {
	if g.queue.limited.Load() {
		found, err := g.queue.admit(room, call, g.wishOf(call), tried, nil)
		if found.member != nil {
			tried = append(tried, found.member)
		} else if err != nil {
			*refusal = err
		}
		return found.member, found.load, tried
	}
	for {
		var m *member
		if len(g.members) == 1 && len(tried) == 0 && g.members[0].weight > 0 {
			m = g.members[0] // admit sees a drain
		} else if m = g.choose(call.Worker, g.wishOf(call), tried); m == nil {
			return nil, nil, tried
		}
		tried = append(tried, m)
		if load := g.admit(m, call.Worker); load != nil {
			return m, load, tried
		}
	}
}

// admit counts a request in at a member, or returns nil if that is drained. Where every choice reads the
// loads, the workers count together: that is one cache line to fetch for each member, and not one for each worker.
func (g *Group) admit(m *member, worker int) *load {
	if g.maxRequests > 0 || g.balance == config.LeastRequests && len(g.members) > 1 {
		worker = 0
	}
	return m.admit(worker)
}

// choose returns a server that is not among those tried, or nil.
func (g *Group) choose(worker int, wanted wish, tried []*member) *member {
	suited := g.suitingWish(make([]*member, 0, usualMembers), wanted, tried)
	if len(suited) == 0 {
		return nil
	}
	return g.chooseAmong(suited, worker)
}

// suitingWish returns the one member that a wish leads to, or else the candidates.
func (g *Group) suitingWish(found []*member, wanted wish, tried []*member) []*member {
	found = g.candidates(found, tried)
	if m := g.named(wanted.server); m != nil && m.isLeft(tried) && !m.health.down.Load() && (len(found) == 0 || m.tier() <= found[0].tier()) {
		return append(found[:0], m)
	}
	if wanted.hashed && len(found) > 1 {
		return append(found[:0], highestScore(found, wanted.key))
	}
	return found
}

// named returns the member that has this token, or nil.
func (g *Group) named(t token) *member {
	if t == (token{}) {
		return nil
	}
	return g.byToken[t]
}

func (g *Group) chooseAmong(candidates []*member, worker int) *member {
	switch {
	case len(candidates) == 1:
		return candidates[0]
	case g.balance == config.LeastRequests:
		candidates = leastLoaded(candidates)
	}
	return g.nextTurn(candidates, worker)
}

// The tiers of members. One gets requests only if those before it are empty.
const (
	primaryUp = iota
	backupUp
	primaryDown
	backupDown
)

func (m *member) tier() int {
	switch down := m.health.down.Load(); {
	case !down && !m.backup:
		return primaryUp
	case !down:
		return backupUp
	case !m.backup:
		return primaryDown
	}
	return backupDown
}

// candidates fills found with the first tier that has members left for a new client.
func (g *Group) candidates(found, tried []*member) []*member {
	best := backupDown
	for _, m := range g.members {
		if m.weight == 0 || !m.isLeft(tried) {
			continue
		}
		switch tier := m.tier(); {
		case tier < best:
			found, best = append(found[:0], m), tier
		case tier == best:
			found = append(found, m)
		}
	}
	return found
}

func (m *member) isLeft(tried []*member) bool { return !m.drained.Load() && !m.isAmong(tried) }

// isAmong goes by records, since a request that waits may see a reload.
func (m *member) isAmong(members []*member) bool {
	return slices.ContainsFunc(members, func(other *member) bool { return other.record == m.record })
}

// leastLoaded keeps the candidates that have the fewest requests in flight for their weight.
func leastLoaded(candidates []*member) []*member {
	least, lowest := candidates[:0], math.Inf(1)
	for _, m := range candidates {
		active, _ := m.requests()
		switch share := float64(active) / float64(m.weight); {
		case share < lowest:
			least, lowest = append(least[:0], m), share
		case share == lowest:
			least = append(least, m)
		}
	}
	return least
}

// highestScore is weighted rendezvous hashing. A score depends on one key and one server alone, so
// a server that comes or goes moves only its own keys, and every engine agrees.
func highestScore(candidates []*member, key [16]byte) *member {
	high, low := binary.BigEndian.Uint64(key[:8]), binary.BigEndian.Uint64(key[8:])
	score := func(m *member) float64 {
		hash := mix(mix(m.seed, high), low)
		uniform := (float64(hash>>12) + 0.5) / (1 << 52)
		return -float64(m.weight) / math.Log(uniform)
	}
	return slices.MaxFunc(candidates, func(a, b *member) int { return cmp.Compare(score(a), score(b)) })
}

func mix(a, b uint64) uint64 { return rand.NewPCG(a, b).Uint64() }

func hashSeed(url string) uint64 {
	sum := sha256.Sum256([]byte(url))
	return binary.BigEndian.Uint64(sum[:])
}
