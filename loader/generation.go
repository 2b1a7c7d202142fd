package loader

import (
	"cmp"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/loader/lists"
)

var (
	// allMaps are pinned beside the program, and reported by Stats in this order.
	allMaps = []string{xdpMapBans, xdpMapBanRanges, xdpMapBanCounts, xdpMapLists, xdpMapServices, xdpMapReasons, xdpMapInterfaces}

	counterMaps = []string{xdpMapReasons, xdpMapInterfaces}
	banMaps     = []string{xdpMapBans, xdpMapBanRanges, xdpMapBanCounts}
)

// generation is the program for one policy, with its own descriptor for each
// map, those that it shares with the generation before included.
type generation struct {
	program *ebpf.Program
	maps    map[string]*ebpf.Map
	bans    *banTable
}

// buildGeneration changes nothing that runs. The new generation takes its bans
// and counters from previous or, if that is nil, starts with the staged bans.
func buildGeneration(policy Policy, previous *generation, staged []Ban) (*generation, error) {
	if policy.MaxBans < 0 || policy.MaxBans > largestMaxBans {
		return nil, fmt.Errorf("a table for %d bans is out of range: ask for 1 to %d", policy.MaxBans, largestMaxBans)
	}
	maxBans := cmp.Or(policy.MaxBans, defaultMaxBans)
	shared := map[string]*ebpf.Map{}
	var carried []banEntry
	var err error
	switch {
	case previous == nil:
		carried, err = banEntries(staged)
	case previous.bans.capacity() == maxBans:
		previous.share(shared, counterMaps, banMaps)
	default: // a map cannot change its size
		previous.share(shared, counterMaps)
		carried, err = previous.bans.entries()
	}
	if err != nil {
		return nil, err
	}
	next, err := loadGeneration(policy, max(maxBans, len(carried)), shared)
	if err != nil {
		return nil, err
	}
	if err := next.fill(policy, carried); err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

func (g *generation) share(into map[string]*ebpf.Map, groups ...[]string) {
	for _, names := range groups {
		for _, name := range names {
			into[name] = g.maps[name]
		}
	}
}

func loadGeneration(policy Policy, maxBans int, shared map[string]*ebpf.Map) (*generation, error) {
	spec, err := loadXdp()
	if err != nil {
		return nil, err
	}
	settings, err := policy.settings()
	if err != nil {
		return nil, err
	}
	if err := spec.Variables[xdpVarPolicy].Set(settings); err != nil {
		return nil, err
	}
	services := spec.Maps[xdpMapServices]
	services.Contents = policy.serviceEntries()
	services.MaxEntries = uint32(max(1, len(services.Contents)))
	spec.Maps[xdpMapLists].MaxEntries = uint32(len(policy.Lists.Bytes()) / lists.NodeSize)
	spec.Maps[xdpMapBans].MaxEntries = uint32(maxBans)
	// Older kernels refuse even to overwrite an entry of a full trie.
	spec.Maps[xdpMapBanRanges].MaxEntries = uint32(maxBans + 1)

	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: shared})
	if err != nil {
		return nil, explainLoadFailure(err)
	}
	defer collection.Close()
	g := &generation{program: collection.DetachProgram(xdpProgCutwater), maps: map[string]*ebpf.Map{}}
	for _, name := range allMaps {
		g.maps[name] = collection.DetachMap(name)
	}
	return g, nil
}

func (g *generation) fill(policy Policy, bans []banEntry) (err error) {
	if err := copyLists(g.maps[xdpMapLists], policy.Lists); err != nil {
		return err
	}
	if g.bans, err = openBanTable(g.maps); err != nil {
		return err
	}
	return g.bans.set(bans)
}

// close accepts a nil or partly built generation.
func (g *generation) close() {
	if g == nil {
		return
	}
	if g.bans != nil {
		g.bans.close()
	}
	g.program.Close()
	for _, m := range g.maps {
		m.Close()
	}
}
