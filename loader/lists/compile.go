package lists

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

const (
	// runsPerRoot trades memory for roots that hold their answer themselves.
	// Rounding to a power of two can double it.
	runsPerRoot = 3
	// Up to fewRuns, each IPv6 run gets a root: that takes a few MiB, and spares most a second cache miss.
	// IPv4's nodes hold twice as many runs, and there a table that stays in the cache is faster.
	fewRuns = 1 << 16
	// One run in outlierShare, at each end, is left out when the roots are spread,
	// so that a few far-off prefixes do not crowd the rest under one root.
	outlierShare = 1024
)

var empty, _ = Compile()

// Compile builds the table for the lists. Prefixes may repeat and overlap, in
// any order.
func Compile(lists ...[]netip.Prefix) (*Table, error) {
	entries4, entries6, err := splitFamilies(lists)
	if err != nil {
		return nil, err
	}
	b := builder{places: map[Set]uint32{0: 0}}
	b.addNodes(1)
	head := header{Magic: [4]byte([]byte(magic)), Version: version, Prefixes: uint32(len(entries4) + len(entries6))}
	head.IPv4 = b.addFamily(ipv4, cutIntoRuns(entries4))
	head.IPv6 = b.addFamily(ipv6, cutIntoRuns(entries6))
	head.Nodes = uint32(len(b.nodes) / nodeSize)
	if _, err := binary.Encode(b.nodes, binary.LittleEndian, head); err != nil {
		return nil, err
	}
	return &Table{header: head, nodes: b.nodes}, nil
}

// Canonical clears a prefix's host bits, and gives an IPv4-mapped one its IPv4
// form. A wider IPv6 prefix, such as ::/0, holds no IPv4 address.
func Canonical(prefix netip.Prefix) netip.Prefix {
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix
}

func splitFamilies(lists [][]netip.Prefix) (entries4, entries6 []entry, err error) {
	if len(lists) > MaxLists {
		return nil, nil, fmt.Errorf("%d lists are more than the %d that a table holds: merge some", len(lists), MaxLists)
	}
	total := 0
	for _, prefixes := range lists {
		total += len(prefixes)
	}
	if total > MaxPrefixes {
		return nil, nil, fmt.Errorf("%d prefixes are more than the %d that a table holds: shorten or remove a list", total, MaxPrefixes)
	}
	// The families fill one array from its two ends.
	entries := make([]entry, total)
	front, back := 0, total
	for list, prefixes := range lists {
		for position, prefix := range prefixes {
			if !prefix.IsValid() {
				return nil, nil, fmt.Errorf("entry %d of list %d is not a valid prefix", position, list)
			}
			prefix = Canonical(prefix)
			next := entry{keyOf(prefix.Addr()), uint8(prefix.Bits()), uint8(list)}
			if prefix.Addr().Is4() {
				entries[front] = next
				front++
			} else {
				back--
				entries[back] = next
			}
		}
	}
	return entries[:front], entries[back:], nil
}

type builder struct {
	nodes     []byte
	places    map[Set]uint32 // each set is stored once
	nextPlace uint32         // free, unless it starts a node
}

// addNodes appends blank nodes and returns the index of the first.
func (b *builder) addNodes(count int) uint32 {
	first := len(b.nodes) / nodeSize
	b.nodes = append(b.nodes, make([]byte, count*nodeSize)...)
	return uint32(first)
}

func (b *builder) place(set Set) uint32 {
	const setsPerNode = nodeSize / setSize
	place, known := b.places[set]
	if known {
		return place
	}
	if b.nextPlace%setsPerNode == 0 {
		b.nextPlace = b.addNodes(1) * setsPerNode
	}
	place = b.nextPlace
	b.nextPlace++
	b.places[set] = place
	binary.LittleEndian.PutUint64(b.nodes[int(place)*setSize:], uint64(set))
	return place
}

// addFamily gives each root the runs that overlap its share of the addresses.
func (b *builder) addFamily(shape shape, runs []run) roots {
	spread := spreadOver(shape, runs)
	count := int(spread.Last) + 1
	b.nodes = slices.Grow(b.nodes, (count+len(runs)/int(shape))*nodeSize)
	spread.First = b.addNodes(count)
	for root := range spread.Last {
		end := key{high: spread.Base + uint64(root+1)<<spread.Shift}.previous()
		final := 0
		for runs[final].last.compare(end) < 0 {
			final++
		}
		b.fill(shape, spread.First+root, runs[:final+1])
		if runs[final].last == end {
			final++
		}
		runs = runs[final:]
	}
	b.fill(shape, spread.First+spread.Last, runs)
	return spread
}

func spreadOver(shape shape, runs []run) roots {
	edges := runs[:len(runs)-1]
	if len(edges) == 0 {
		return roots{}
	}
	outliers := len(edges) / outlierShare
	spread := roots{Base: edges[outliers].last.high}
	width := edges[len(edges)-1-outliers].last.high - spread.Base
	wanted := len(runs) / runsPerRoot
	if shape == ipv6 {
		wanted = max(wanted, min(len(runs), fewRuns))
	}
	for width>>spread.Shift > uint64(wanted+1) {
		spread.Shift++
	}
	spread.Last = uint32(width >> spread.Shift)
	return spread
}

// fill makes a node the head of the shallowest tree over the runs, and keeps as
// many of them as it can in the node itself.
func (b *builder) fill(shape shape, index uint32, runs []run) {
	slots := int(shape)
	runsPerSlot := 1
	for runsPerSlot*slots < len(runs) {
		runsPerSlot *= slots
	}
	for slot := range slots {
		last, value := lastKey, uint32(0)
		if len(runs) > 0 {
			laterSlots := slots - 1 - slot
			taken := max(1, min(runsPerSlot, len(runs)-laterSlots))
			last, value = runs[taken-1].last, b.valueFor(shape, runs[:taken])
			runs = runs[taken:]
		}
		shape.put(nodeAt(b.nodes, index), slot, last, value)
	}
}

func (b *builder) valueFor(shape shape, runs []run) uint32 {
	if len(runs) == 1 {
		return b.place(runs[0].set)
	}
	child := b.addNodes(1)
	b.fill(shape, child, runs)
	return child | childFlag
}
