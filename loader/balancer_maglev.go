package loader

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

const maglevSlots = int(xdpBalancerShapeMAGLEV_SLOTS)

// maglev gives each slot the index of a server that admits all flows, in shares
// that follow the weights, or returns nil if there is none. Each server walks the
// slots in an order of its own and takes the first free one in its turn, so few
// slots change hands when another comes or goes (Eisenbud et al., NSDI 2016).
//
// Nodes must agree, so nothing but the addresses and weights may matter.
func maglev(servers []Server) []int {
	type walker struct{ index, slot, step, credit int }
	var walkers []walker
	heaviest := 0
	for i, server := range servers {
		if server.Admits == AllFlows {
			address := server.Address.As16()
			hash := sha256.Sum256(address[:])
			first, step := binary.BigEndian.Uint64(hash[:]), binary.BigEndian.Uint64(hash[8:])
			walkers = append(walkers, walker{index: i, slot: int(first % uint64(maglevSlots)), step: 1 + int(step%uint64(maglevSlots-1))})
			heaviest = max(heaviest, server.Weight)
		}
	}
	if len(walkers) == 0 {
		return nil
	}
	slices.SortFunc(walkers, func(a, b walker) int {
		return servers[a.index].Address.Unmap().Compare(servers[b.index].Address.Unmap())
	})
	table := slices.Repeat([]int{-1}, maglevSlots)
	for turn, free := 0, maglevSlots; free > 0; turn = (turn + 1) % len(walkers) {
		w := &walkers[turn]
		if w.credit += servers[w.index].Weight; w.credit < heaviest {
			continue
		}
		w.credit -= heaviest
		for table[w.slot] >= 0 {
			w.slot = (w.slot + w.step) % maglevSlots
		}
		table[w.slot] = w.index
		free--
	}
	return table
}
