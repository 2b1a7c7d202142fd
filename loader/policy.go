package loader

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/localnet"
	"github.com/cutwater/cutwater/loader/lists"
)

const largestMaxBans = 1 << 26 // the hash table's buckets alone then take 1 GiB

// Policy is all that the program enforces, apart from bans and marks.
type Policy struct {
	// Services are our own TCP listeners. The address 0.0.0.0 stands for every
	// IPv4 address, :: for every IPv6 address, and the zero Addr for both.
	Services []netip.AddrPort
	// Steered are the destinations that a Lookup gives to the Services, and count as theirs.
	Steered []Destination
	// Lists may be nil. The kernel gets a copy.
	Lists *lists.Table
	// ListRoles says what each of the Lists does, by its index.
	ListRoles []List
	// Rules are tried in order. A packet that matches none passes on to the Limits.
	// There is room for 1,024, with 65,536 prefixes and port ranges in all.
	Rules []Rule
	// Limits all apply, as far as they match. There is room for 64.
	Limits []Limit
	// ObserveBans counts what bans would drop, and drops nothing for them.
	ObserveBans bool
	// SYNCookies says when XDP answers SYNs to the Services.
	SYNCookies CookieMode
	// Balancers forward what the rest has passed. Service bans cover them.
	// There is room for 64, with 1,024 servers in all.
	Balancers []Balancer
	// MaxBans bounds the number of banned prefixes; 0 means 250,000. Lowering it
	// evicts nothing.
	MaxBans int
}

// Role is what a list does to the sources that it holds.
type Role int

const (
	// Allow passes them, whatever else applies.
	Allow Role = iota + 1
	// Block drops them.
	Block
	// BlockFeed drops them unless they are exempt.
	BlockFeed
	// Exempt spares them bans, block feeds and limits, but not Block or rules.
	Exempt
)

// List gives one of the policy's lists its name and its role.
type List struct {
	Name string
	Role Role
	// Observe only counts what a Block or BlockFeed list would drop.
	Observe bool
}

// PortRange includes both of its ends.
type PortRange struct{ First, Last uint16 }

// check refuses what the program has no room for, or could not make sense of.
func (p Policy) check() error {
	switch {
	case p.MaxBans < 0 || p.MaxBans > largestMaxBans:
		return fmt.Errorf("a table for %d bans is out of range: ask for 1 to %d", p.MaxBans, largestMaxBans)
	case len(p.ListRoles) > lists.MaxLists:
		return fmt.Errorf("%d lists are too many: merge them into %d", len(p.ListRoles), lists.MaxLists)
	}
	for _, list := range p.ListRoles {
		if list.Role < Allow || list.Role > Exempt {
			return fmt.Errorf("list %q has no role", list.Name)
		}
	}
	return errors.Join(checkRules(p.Rules), checkLimits(p.Limits), checkBalancers(p.Balancers))
}

func (p Policy) listsWith(role Role) (set uint64) {
	for i, list := range p.ListRoles {
		if list.Role == role {
			set |= 1 << i
		}
	}
	return set
}

// setActions says what each list, rule and limit does, and where it is counted.
func (p Policy) setActions(settings *xdpPolicy, hits hitPlaces) {
	listActions := settings.Actions[xdpFirstActionFIRST_LIST:]
	for i, list := range p.ListRoles {
		drops := list.Role == Block || list.Role == BlockFeed
		listActions[i] = xdpAction{Hit: hits[subject{"list", list.Name}], Drops: drops, Observes: list.Observe}
	}
	ruleActions := settings.Actions[xdpFirstActionFIRST_RULE:]
	for i, rule := range p.Rules {
		ruleActions[i] = xdpAction{Hit: hits[subject{"rule", rule.Name}], Drops: rule.Drop, Observes: rule.Observe}
	}
	limitActions := settings.Actions[xdpFirstActionFIRST_LIMIT:]
	for i, limit := range p.Limits {
		limitActions[i] = xdpAction{Hit: hits[subject{"limit", limit.Name}], Drops: true, Observes: limit.Observe}
	}
}

// settings returns the program's read-only data.
func (p Policy) settings(m manifest, matcher *matcher) (xdpPolicy, error) {
	settings := xdpPolicy{
		AllowLists:        p.listsWith(Allow),
		BlockLists:        p.listsWith(Block),
		BlockFeeds:        p.listsWith(BlockFeed),
		ExemptLists:       p.listsWith(Exempt),
		ObservesBans:      p.ObserveBans,
		RuleWords:         uint32(len(p.Rules)+63) / 64,
		HasInterfaceRules: matcher.interfaces.nameAny(),
		HasLimits:         len(p.Limits) > 0,
		HasBalancers:      len(p.Balancers) > 0,
	}
	p.setActions(&settings, m.Hits)
	for i, spans := range matcher.fields {
		settings.Fields[i] = spans
	}
	for i, limit := range m.Limits {
		target := &settings.Limits[i]
		target.Id, target.Packets, target.NewConnections = limit.Kernel.Id, limit.Kernel.Packets, limit.Kernel.NewConnections
	}
	first, last, err := localnet.ClientPorts()
	if err != nil {
		return settings, fmt.Errorf("read the range of client ports: %w", err)
	}
	settings.FirstClientPort, settings.LastClientPort = uint32(first), uint32(last)
	return settings, nil
}

func (p Policy) serviceEntries() []ebpf.MapKV {
	var entries []ebpf.MapKV
	for _, service := range p.Services {
		addresses := []netip.Addr{service.Addr().WithZone("")}
		if !addresses[0].IsValid() {
			addresses = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
		}
		for _, address := range addresses {
			key := xdpService{Address: kernelAddress(address), Port: uint32(service.Port())}
			entries = append(entries, ebpf.MapKV{Key: key, Value: uint8(1)})
		}
	}
	return entries
}

func kernelAddress(address netip.Addr) (converted xdpAddress) {
	raw := address.As16()
	for i := range converted.Words {
		converted.Words[i] = binary.NativeEndian.Uint32(raw[4*i:])
	}
	return converted
}

// copyLists fills the map through its memory, with no system call for each node.
func copyLists(target *ebpf.Map, table *lists.Table) error {
	memory, err := mapMemory(target)
	if err != nil {
		return fmt.Errorf("copy the lists into the kernel: %w", err)
	}
	copy(memory, table.Bytes())
	return unix.Munmap(memory)
}

// mapMemory maps an array's values; the caller unmaps them.
func mapMemory(array *ebpf.Map) ([]byte, error) {
	size := int(array.MaxEntries()) * int(array.ValueSize())
	return unix.Mmap(array.FD(), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}
