package lists

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
)

// key is an address as a 128-bit number. An IPv4 address fills the top 32 bits.
type key struct{ high, low uint64 }

var lastKey = key{math.MaxUint64, math.MaxUint64}

func keyOf(address netip.Addr) key {
	raw := address.As16()
	high, low := binary.BigEndian.Uint64(raw[:8]), binary.BigEndian.Uint64(raw[8:])
	if address.Is4() {
		return key{high: low << 32}
	}
	return key{high, low}
}

func (k key) compare(other key) int {
	if k.high != other.high {
		return cmp.Compare(k.high, other.high)
	}
	return cmp.Compare(k.low, other.low)
}

func (k key) previous() key {
	low, borrow := bits.Sub64(k.low, 1, 0)
	return key{k.high - borrow, low}
}

// endOfPrefix sets every bit after the first length.
func (k key) endOfPrefix(length uint8) key {
	return key{k.high | lastKey.high>>length, k.low | lastKey.low>>(max(length, 64)-64)}
}

// A node starts with the last address of each slot but the final one, ascending,
// and ends with a 32-bit value for each slot.
type node = [nodeSize]byte

func nodeAt(nodes []byte, index uint32) *node { return (*node)(nodes[int(index)*nodeSize:]) }

// shape is the number of slots in a family's nodes.
type shape int

const (
	ipv4 shape = 8
	ipv6 shape = 4
)

func (s shape) value(n *node, slot int) []byte { return n[nodeSize-4*(int(s)-slot):] }

// search returns the value of the first slot that reaches the address.
func (s shape) search(n *node, address key) uint32 {
	slot := 0
	for slot < int(s)-1 && s.last(n, slot).compare(address) < 0 {
		slot++
	}
	return binary.LittleEndian.Uint32(s.value(n, slot))
}

func (s shape) last(n *node, slot int) key {
	if s == ipv4 {
		return key{high: uint64(binary.LittleEndian.Uint32(n[4*slot:])) << 32}
	}
	return key{binary.LittleEndian.Uint64(n[16*slot:]), binary.LittleEndian.Uint64(n[16*slot+8:])}
}

func (s shape) put(n *node, slot int, last key, value uint32) {
	binary.LittleEndian.PutUint32(s.value(n, slot), value)
	switch {
	case slot == int(s)-1: // it reaches as far as the node does
	case s == ipv4:
		binary.LittleEndian.PutUint32(n[4*slot:], uint32(last.high>>32))
	default:
		binary.LittleEndian.PutUint64(n[16*slot:], last.high)
		binary.LittleEndian.PutUint64(n[16*slot+8:], last.low)
	}
}
