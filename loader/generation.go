package loader

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/cutwater/cutwater/internal/capacity"
)

var (
	// allMaps are pinned beside the program, and reported by Stats in this order.
	allMaps = slices.Concat([]string{
		xdpMapBans, xdpMapBanRanges, xdpMapBanCounts, xdpMapLists, xdpMapServices, xdpMapPortSpans, xdpMapDestinations,
		xdpMapSpans, xdpMapRuleInterfaces, xdpMapSketch, xdpMapMarks, xdpMapLastMark, xdpMapRefusals,
		xdpMapReasons, xdpMapObserved, xdpMapHits, xdpMapLowInterfaces, xdpMapInterfaces, manifestMap,
		xdpMapSampling, xdpMapSamples,
	}, framingMaps, noteMaps, cookieMaps, []string{
		xdpMapBalancers, xdpMapServers, xdpMapMaglev, xdpMapFlows, xdpMapServerTraffic,
	})

	counterMaps = []string{xdpMapReasons, xdpMapObserved, xdpMapHits, xdpMapLowInterfaces, xdpMapInterfaces}
	banMaps     = []string{xdpMapBans, xdpMapBanRanges, xdpMapBanCounts}

	// soleValueMaps are those that the programs reach by SOLE_VALUE.
	soleValueMaps = []string{
		xdpMapFramingHints, xdpMapBanCounts, xdpMapNoteIndex, xdpMapSampling, xdpMapLastMark, xdpMapCookiePermit, xdpMapCookieExpiry,
	}
)

// generation is the program for one policy, with its own descriptor for each
// map, those that it shares with the generation before included.
type generation struct {
	program    programs
	maps       map[string]*ebpf.Map
	bans       *banTable
	manifest   manifest
	interfaces interfaceMatches // nil if adopted
}

// inheritance is what a new generation takes over.
type inheritance struct {
	manifest manifest
	shared   map[string]*ebpf.Map
	sketch   *ebpf.Map  // to copy from
	bans     []banEntry // to copy, if their maps are not shared
	maxBans  int
}

// buildGeneration changes nothing that runs. The new generation takes its state
// from previous or, if that is nil, starts with the staged bans.
func buildGeneration(policy Policy, previous *generation, staged []Ban) (*generation, error) {
	if err := policy.check(); err != nil {
		return nil, err
	}
	inherited, err := inherit(policy, previous, staged)
	if err != nil {
		return nil, err
	}
	matcher := compileMatcher(policy.Rules, policy.Limits)
	next := &generation{manifest: inherited.manifest.next(policy), interfaces: matcher.interfaces}
	if err = next.load(policy, matcher, inherited); err == nil {
		err = next.fill(policy, matcher, inherited)
	}
	if err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

func inherit(policy Policy, previous *generation, staged []Ban) (inherited inheritance, err error) {
	inherited = inheritance{shared: map[string]*ebpf.Map{}, maxBans: cmp.Or(policy.MaxBans, capacity.DefaultBans)}
	if previous == nil {
		inherited.bans, err = banEntries(staged)
		return inherited, err
	}
	inherited.manifest, inherited.sketch = previous.manifest, previous.maps[xdpMapSketch]
	share := func(names ...string) {
		for _, name := range names {
			inherited.shared[name] = previous.maps[name]
		}
	}
	share(counterMaps...)
	share(framingMaps...)
	share(noteMaps...)
	share(cookieMaps...)
	share(xdpMapLastMark)
	share(xdpMapSampling, xdpMapSamples) // so that a capture carries on
	// A map cannot change its size.
	if previous.maps[xdpMapMarks].MaxEntries() == policy.markCapacity() {
		share(xdpMapMarks)
	}
	if len(previous.manifest.Balancers) > 0 && len(policy.Balancers) > 0 {
		share(xdpMapFlows, xdpMapServerTraffic)
	}
	if previous.bans.capacity() == inherited.maxBans {
		share(banMaps...)
	} else {
		inherited.bans, err = previous.bans.entries()
	}
	return inherited, err
}

func (g *generation) load(policy Policy, matcher *matcher, inherited inheritance) error {
	spec, err := loadXdp()
	if err != nil {
		return err
	}
	settings, err := policy.settings(g.manifest, matcher)
	if err != nil {
		return err
	}
	if err := spec.Variables[xdpVarPolicy].Set(settings); err != nil {
		return err
	}
	listHead := spec.Variables[xdpVarListHead]
	if err := listHead.Set(policy.Lists.Bytes()[:listHead.Size()]); err != nil {
		return err
	}
	pointAtSoleValues(spec)
	if spec.Maps[manifestMap], err = g.manifest.mapSpec(); err != nil {
		return err
	}
	if err := policy.setCookiePolicy(spec); err != nil {
		return err
	}
	if err := setDestinations(spec, policy.Steered, func(int) uint32 { return 0 }); err != nil {
		return err
	}
	if err := g.manifest.shapeBalancerMaps(spec); err != nil {
		return err
	}
	if inherited.shared[xdpMapNoteIndex] == nil {
		seedNotes(spec)
	}
	services := spec.Maps[xdpMapServices]
	services.Contents = policy.serviceEntries()
	services.MaxEntries = uint32(max(1, len(services.Contents)))
	spec.Maps[xdpMapLists].MaxEntries = uint32(len(policy.Lists.Bytes())) / spec.Maps[xdpMapLists].ValueSize
	spec.Maps[xdpMapSpans].MaxEntries = uint32(len(matcher.spans))
	spec.Maps[xdpMapSketch].MaxEntries = max(1, g.manifest.Buckets)
	spec.Maps[xdpMapMarks].MaxEntries = policy.markCapacity()
	spec.Maps[xdpMapRefusals].MaxEntries = uint32(max(1, len(policy.Limits)*refusalSlots))
	maxBans := uint32(max(inherited.maxBans, len(inherited.bans)))
	spec.Maps[xdpMapBans].MaxEntries = maxBans
	// Older kernels refuse even to overwrite an entry of a full trie.
	spec.Maps[xdpMapBanRanges].MaxEntries = maxBans + 1

	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: inherited.shared, Cache: kernelTypes()})
	if err != nil {
		return explainLoadFailure(err)
	}
	defer collection.Close()
	g.maps = map[string]*ebpf.Map{}
	g.program = programs{
		Program: collection.DetachProgram(xdpProgCutwater), egress: collection.DetachProgram(xdpProgCutwaterEgress),
		answer: collection.DetachProgram(xdpProgCutwaterAnswer), framings: framings{g.maps},
	}
	for _, name := range allMaps {
		g.maps[name] = collection.DetachMap(name)
	}
	return nil
}

// pointAtSoleValues turns each reference to one of the soleValueMaps into the address
// of its value, as for a global variable. C has no way to ask for that.
func pointAtSoleValues(spec *ebpf.CollectionSpec) {
	for _, program := range spec.Programs {
		for i, instruction := range program.Instructions {
			if instruction.IsLoadFromMap() && slices.Contains(soleValueMaps, instruction.Reference()) {
				program.Instructions[i].Src = asm.PseudoMapValue
				program.Instructions[i].Constant = 0
			}
		}
	}
}

func (g *generation) fill(policy Policy, matcher *matcher, inherited inheritance) (err error) {
	if g.bans, err = openBanTable(g.maps); err != nil {
		return err
	}
	return errors.Join(
		g.bans.set(inherited.bans),
		copyLists(g.maps[xdpMapLists], policy.Lists),
		matcher.copySpans(g.maps[xdpMapSpans]),
		g.clearNewHits(inherited.manifest.Hits),
		g.fillBalancers(policy.Balancers, inherited.manifest),
		g.copyDebts(inherited), // last, because what is charged from now until the switch is forgotten
	)
}

// close accepts a nil or partly built generation.
func (g *generation) close() {
	if g == nil {
		return
	}
	if g.bans != nil {
		g.bans.close()
	}
	for _, program := range g.program.byPin() {
		(*program).Close()
	}
	for _, m := range g.maps {
		m.Close()
	}
}
