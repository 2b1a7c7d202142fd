package loader

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/lists"
)

const (
	defaultMaxBans = 250_000
	largestMaxBans = 1 << 26 // the hash table's buckets alone then take 1 GiB
)

// Policy is all that the program enforces, apart from bans and marks.
type Policy struct {
	// Services are our own TCP listeners. The address 0.0.0.0 stands for every
	// IPv4 address, :: for every IPv6 address, and the zero Addr for both.
	Services []netip.AddrPort
	// Lists may be nil. The kernel gets a copy.
	Lists *lists.Table
	// ListRoles says what each of the Lists does, by its index.
	ListRoles []List
	// Trusted names the lists whose sources are never banned.
	Trusted lists.Set
	// Rules are tried in order. A packet that matches none passes on to the Limits.
	Rules []Rule
	// Limits all apply, as far as they match.
	Limits []Limit
	// ObserveBans counts what bans would drop, and drops nothing for them.
	ObserveBans bool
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

// settings returns the program's read-only data.
func (p Policy) settings() (xdpPolicy, error) {
	settings := xdpPolicy{TrustedLists: uint64(p.Trusted)}
	ports, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err == nil {
		_, err = fmt.Sscan(string(ports), &settings.FirstClientPort, &settings.LastClientPort)
	}
	if err != nil {
		return settings, fmt.Errorf("read the range of client ports: %w", err)
	}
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
