package main

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
	"net/netip"
)

// blocklist is a generated list inside 240.0.0.0/4 or 2001:db8:8000::/33. That
// space is cut into equal slots, and each entry lies somewhere in the first three
// quarters of its own, so that no two merge. Entries are computed, not stored,
// which leaves the cache to the receiver.
type blocklist struct {
	size     int
	prefixes bool // of mixed lengths, or else single addresses
	ipv6     bool
	// Editions share the entries with an even index.
	edition uint64
}

func (b blocklist) entry(index int) netip.Prefix {
	var random rand.PCG
	random.Seed(uint64(index), b.edition*uint64(index%2))

	// Of an IPv6 address, only the first half is laid out.
	base, spaceBits, width := uint64(240<<24), 28, 32
	if b.ipv6 {
		base, spaceBits, width = 0x2001_0db8_8000<<16, 31, 64
	}
	slotBits := spaceBits - bits.Len(uint(b.size-1))
	position := base + uint64(index)<<slotBits + random.Uint64()%(3<<(slotBits-2))

	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], position)
	binary.BigEndian.PutUint64(raw[8:], random.Uint64())
	address := netip.AddrFrom4([4]byte(raw[4:8]))
	if b.ipv6 {
		address = netip.AddrFrom16(raw)
	}
	if !b.prefixes {
		return netip.PrefixFrom(address, address.BitLen())
	}
	return netip.PrefixFrom(address, width-1-int(random.Uint64()%uint64(slotBits-2))).Masked()
}

// entries yields them in ascending order.
func (b blocklist) entries() iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for index := 0; index < b.size && yield(b.entry(index)); index++ {
		}
	}
}

// text writes the ending after every entry.
func (b blocklist) text(ending string) string {
	var text []byte
	for entry := range b.entries() {
		if b.prefixes {
			text = entry.AppendTo(text)
		} else {
			text = entry.Addr().AppendTo(text)
		}
		text = append(text, ending...)
	}
	return string(text)
}

// member is a random address in a random entry.
func (b blocklist) member() netip.Addr { return within(b.entry(rand.N(b.size))) }

// constantMember is one that every edition lists.
func (b blocklist) constantMember() netip.Addr { return within(b.entry(rand.N(b.size) &^ 1)) }

// within is a random address in a masked prefix.
func within(prefix netip.Prefix) netip.Addr {
	raw := prefix.Addr().As16()
	for i, free := 15, prefix.Addr().BitLen()-prefix.Bits(); free > 0; i, free = i-1, free-8 {
		raw[i] |= byte(rand.N(1 << min(free, 8)))
	}
	return netip.AddrFrom16(raw).Unmap()
}
