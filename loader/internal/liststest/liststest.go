// Package liststest generates lists of prefixes and matches them naively, so
// that the Go reader and the XDP program are tested alike.
package liststest

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"pgregory.net/rapid"
)

var anchors = []string{
	"0.0.0.0", "198.18.0.0", "255.255.255.255", "::ffff:198.18.0.0",
	"::", "2001:db8::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
}

// Prefix generates prefixes that often nest, touch and reach the ends of their family.
func Prefix() *rapid.Generator[netip.Prefix] {
	return rapid.Custom(func(t *rapid.T) netip.Prefix {
		raw := netip.MustParseAddr(rapid.SampledFrom(anchors).Draw(t, "anchor")).AsSlice()
		for range rapid.IntRange(0, 2).Draw(t, "changes") {
			raw[len(raw)-1-rapid.IntRange(0, len(raw)-1).Draw(t, "position")] ^= rapid.Byte().Draw(t, "bits")
		}
		address, _ := netip.AddrFromSlice(raw)
		hostBits := rapid.OneOf(rapid.IntRange(0, address.BitLen()), rapid.Just(address.BitLen()/2)).Draw(t, "host bits")
		return netip.PrefixFrom(address, address.BitLen()-hostBits)
	})
}

// Scatter returns count prefixes inside another, with up to maxHostBits host bits.
func Scatter(seed uint64, count int, within netip.Prefix, maxHostBits int) []netip.Prefix {
	random := rand.New(rand.NewPCG(seed, 0))
	prefixes := make([]netip.Prefix, count)
	for i := range prefixes {
		address := withHostBits(within, func() byte { return byte(random.Uint32()) })
		prefixes[i] = netip.PrefixFrom(address, address.BitLen()-random.IntN(maxHostBits+1))
	}
	return prefixes
}

// Lists generates a few lists, some with a crowd that makes the trees deep.
func Lists() *rapid.Generator[[][]netip.Prefix] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) []netip.Prefix {
		crowd := Scatter(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 60).Draw(t, "crowd"), Prefix().Draw(t, "within"), 4)
		return append(crowd, rapid.SliceOfN(Prefix(), 0, 8).Draw(t, "prefixes")...)
	}), 0, 4)
}

func withHostBits(prefix netip.Prefix, next func() byte) netip.Addr {
	raw := prefix.Masked().Addr().AsSlice()
	for i := range raw {
		raw[i] |= next() & (0xff >> max(0, prefix.Bits()-8*i))
	}
	address, _ := netip.AddrFromSlice(raw)
	return address
}

// Edges returns the addresses on both sides of both ends of each prefix.
func Edges(lists ...[]netip.Prefix) (edges []netip.Addr) {
	for _, prefix := range slices.Concat(lists...) {
		first, last := prefix.Masked().Addr(), withHostBits(prefix, func() byte { return 0xff })
		edges = append(edges, first.Prev(), first, last, last.Next())
	}
	return slices.DeleteFunc(edges, func(address netip.Addr) bool { return !address.IsValid() })
}

// Match has bit i set if list i holds the address.
func Match(lists [][]netip.Prefix, address netip.Addr) (set uint64) {
	address = address.Unmap()
	for list, prefixes := range lists {
		for _, prefix := range prefixes {
			asMapped := address.Is4() && prefix.Bits() >= 96 && prefix.Contains(netip.AddrFrom16(address.As16()))
			if asMapped || prefix.Contains(address) {
				set |= 1 << list
			}
		}
	}
	return set
}
