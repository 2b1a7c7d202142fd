package upstream

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/netip"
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
		found, err := g.queue.admit(room, call, tried, nil)
		if found.member != nil {
			tried = append(tried, found.member)
		} else if err != nil {
			*refusal = err
		}
		return found.member, found.load, tried
	}
	for {
		var m *member
		if len(g.members) == 1 && len(tried) == 0 {
			m = g.members[0] // admit sees a drain
		} else if m = g.choose(call.Worker, call.Client.Addr(), tried); m == nil {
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

// choose returns an undrained server that is not among those tried, or nil. One that is down comes last.
func (g *Group) choose(worker int, client netip.Addr, tried []*member) *member {
	candidates := g.candidates(make([]*member, 0, usualMembers), tried)
	if len(candidates) == 0 {
		return nil
	}
	return g.chooseAmong(candidates, worker, client)
}

func (g *Group) hashes(client netip.Addr) bool { return g.balance == config.Hash && client.IsValid() }

func (g *Group) chooseAmong(candidates []*member, worker int, client netip.Addr) *member {
	switch {
	case g.hashes(client):
		return highestScore(candidates, client)
	case g.balance == config.LeastRequests:
		candidates = leastLoaded(candidates)
	}
	return g.nextTurn(candidates, worker)
}

func (g *Group) candidates(found, tried []*member) []*member {
	for _, lastResort := range [...]bool{false, true} {
		for _, m := range g.members {
			if !m.drained.Load() && (lastResort || !m.health.down.Load()) && !m.isAmong(tried) {
				found = append(found, m)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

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

// highestScore is weighted rendezvous hashing. A score depends on one client and one server alone, so
// a server that comes or goes moves only its own clients, and every engine agrees.
func highestScore(candidates []*member, client netip.Addr) *member {
	address := client.As16()
	high, low := binary.BigEndian.Uint64(address[:8]), binary.BigEndian.Uint64(address[8:])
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
