package loader

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
)

// Hit counts the packets that a list, rule or limit decided, or would have
// dropped if it were not observing. It survives Apply by kind and name.
type Hit struct {
	Kind    string // "list", "rule" or "limit"
	Name    string
	Packets uint64
}

// subject is a list, rule or limit.
type subject struct{ Kind, Name string }

// subjects returns each one once, in the policy's order.
func (p Policy) subjects() (all []subject) {
	add := func(s subject) {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	for _, list := range p.ListRoles {
		add(subject{"list", list.Name})
	}
	for _, rule := range p.Rules {
		add(subject{"rule", rule.Name})
	}
	for _, limit := range p.Limits {
		add(subject{"limit", limit.Name})
	}
	return all
}

// hitPlaces gives each subject its index in the kernel's hits.
type hitPlaces map[subject]uint16

// next keeps the places of the subjects that stay. New ones get places that are
// free now, because the running program still counts in those of the leavers.
func (h hitPlaces) next(subjects []subject) hitPlaces {
	taken := map[uint16]bool{0: true}
	for _, place := range h {
		taken[place] = true
	}
	next, free := hitPlaces{}, uint16(0)
	for _, s := range subjects {
		if next[s] = h[s]; next[s] != 0 {
			continue
		}
		for taken[free] {
			free++
		}
		next[s], taken[free] = free, true
	}
	return next
}

func (g *generation) clearNewHits(previous hitPlaces) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	zeroes := make([]uint64, cpus)
	for s, place := range g.manifest.Hits {
		if previous[s] != 0 {
			continue
		}
		if err := g.maps[xdpMapHits].Put(uint32(place), zeroes); err != nil {
			return fmt.Errorf("clear the hits of %s %q: %w", s.Kind, s.Name, err)
		}
	}
	return nil
}

func (g *generation) countHits() (hits []Hit, err error) {
	for _, s := range g.manifest.Subjects {
		packets, err := sumOverCPUs(g.maps[xdpMapHits], uint32(g.manifest.Hits[s]))
		if err != nil {
			return nil, err
		}
		hits = append(hits, Hit{s.Kind, s.Name, packets})
	}
	return hits, nil
}
