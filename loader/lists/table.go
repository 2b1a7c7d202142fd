// Package lists compiles lists of prefixes into one flat table, from an address
// to the set of lists that hold it. The XDP program and Go read the same bytes.
//
// The lists cut each address family into runs of addresses with equal sets. A
// table is an array of 64-byte nodes, one cache line each, with little-endian
// numbers. Node 0 is the header. Arithmetic on an address picks a root node,
// which usually holds the answer; where runs crowd, it heads a search tree.
// bpf/lists.h declares the layout.
package lists

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

const (
	// MaxLists is the number of lists that one table can tell apart.
	MaxLists = 64
	// MaxPrefixes is the number of prefixes that one table can hold.
	MaxPrefixes = 8_000_000

	nodeSize = 64 // bytes; the unit of a table's size
	magic    = "CWLT"
	version  = 1

	// maxDepth covers the most runs there can be, all under one IPv6 root.
	maxDepth = 12
	// childFlag marks a slot's value as a node's index. Any other value is the
	// place of a set, in units of setSize, or 0 for the empty set.
	childFlag = 1 << 31
	setSize   = 8
)

// Set has bit i set if list i, counted in the order given to Compile, is in it.
type Set uint64

// Has reports whether the list is in the set.
func (s Set) Has(list int) bool { return s&(1<<uint(list)) != 0 }

// Table is a compiled table. It never changes, so any goroutine may read it.
// A nil Table holds nothing.
type Table struct {
	header header
	nodes  []byte
}

type header struct {
	Magic      [4]byte
	Version    uint32
	Nodes      uint32
	Prefixes   uint32
	IPv4, IPv6 roots
}

// roots spreads a family's addresses over the nodes First to First+Last.
type roots struct {
	Base               uint64
	First, Last, Shift uint32
	_                  uint32
}

func (r *roots) nodeFor(address key) uint32 {
	step := (max(address.high, r.Base) - r.Base) >> r.Shift
	return r.First + uint32(min(step, uint64(r.Last)))
}

// Load reads the bytes of a table in place; they must stay mapped and unchanged
// while it is in use.
func Load(data []byte) (*Table, error) {
	table := &Table{nodes: data}
	head := &table.header
	if _, err := binary.Decode(data, binary.LittleEndian, head); err != nil || string(head.Magic[:]) != magic {
		return nil, errors.New("not a compiled list table")
	}
	if head.Version != version {
		return nil, fmt.Errorf("the list table has format %d, and this build reads format %d: compile it again", head.Version, version)
	}
	if want := int(head.Nodes) * nodeSize; len(data) != want {
		return nil, fmt.Errorf("the list table has %d bytes, and its header says %d", len(data), want)
	}
	return table, nil
}

// Bytes returns the table's own memory, which the caller must not change.
func (t *Table) Bytes() []byte {
	if t == nil {
		return empty.nodes
	}
	return t.nodes
}

// Lookup returns the lists that hold the address. An IPv4-mapped address equals
// its IPv4 form, and a zone is ignored.
func (t *Table) Lookup(address netip.Addr) Set {
	if t == nil || !address.IsValid() {
		return 0
	}
	address = address.Unmap()
	shape, roots := ipv6, &t.header.IPv6
	if address.Is4() {
		shape, roots = ipv4, &t.header.IPv4
	}
	wanted := keyOf(address)
	index := roots.nodeFor(wanted)
	for range maxDepth {
		if index >= t.header.Nodes {
			break
		}
		value := shape.search(nodeAt(t.nodes, index), wanted)
		if value&childFlag == 0 {
			return t.setAt(value)
		}
		index = value &^ childFlag
	}
	return 0
}

func (t *Table) setAt(place uint32) Set {
	offset := int(place) * setSize
	if place == 0 || offset >= len(t.nodes) {
		return 0
	}
	return Set(binary.LittleEndian.Uint64(t.nodes[offset:]))
}
