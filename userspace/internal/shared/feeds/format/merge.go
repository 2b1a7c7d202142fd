package format

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"sort"
)

// Merge returns the fewest CIDRs that cover the same addresses, sorted, IPv4 first.
func Merge(prefixes []netip.Prefix) []netip.Prefix {
	all := sorted(prefixes)
	merged := all[:0]
	for _, prefix := range all {
		if len(merged) > 0 && merged[len(merged)-1].Contains(prefix.Addr()) {
			continue
		}
		for len(merged) > 0 && areHalves(merged[len(merged)-1], prefix) {
			prefix = netip.PrefixFrom(merged[len(merged)-1].Addr(), prefix.Bits()-1)
			merged = merged[:len(merged)-1]
		}
		merged = append(merged, prefix)
	}
	return merged
}

// areHalves reports whether two different prefixes make up one.
func areHalves(low, high netip.Prefix) bool {
	return low.Bits() == high.Bits() && netip.PrefixFrom(low.Addr(), low.Bits()-1).Contains(high.Addr())
}

// sorted returns masked copies by address, the wider first. IPv4 prefixes are
// sorted as integers, which is several times quicker.
func sorted(prefixes []netip.Prefix) []netip.Prefix {
	keys := make([]uint64, 0, len(prefixes))
	all := make([]netip.Prefix, len(prefixes))
	six := len(all)
	for _, prefix := range prefixes {
		if prefix = prefix.Masked(); prefix.Addr().Is4() {
			octets := prefix.Addr().As4()
			keys = append(keys, uint64(binary.BigEndian.Uint32(octets[:]))<<8|uint64(prefix.Bits()))
		} else {
			six--
			all[six] = prefix
		}
	}
	slices.Sort(keys)
	for i, key := range keys {
		var octets [4]byte
		binary.BigEndian.PutUint32(octets[:], uint32(key>>8))
		all[i] = netip.PrefixFrom(netip.AddrFrom4(octets), int(uint8(key)))
	}
	slices.SortFunc(all[six:], netip.Prefix.Compare)
	return all
}

// Subtract returns a list without the addresses of holes, and those of the holes
// that took something. What is left of a prefix keeps its line. The list itself
// is not changed.
func Subtract(list *List, holes []netip.Prefix) (rest *List, cut []netip.Prefix) {
	rest = new(*list)
	rest.Prefixes, rest.Lines = nil, nil
	rest.reserve(len(list.Prefixes) + 128*len(holes)) // a hole splits a prefix into 128 at most
	merged := spansOf(Merge(holes))
	var touched []netip.Prefix
	for i, prefix := range list.Prefixes {
		whole := spanOf(prefix)
		if inside := overlapping(merged, whole); len(inside) > 0 {
			touched = append(touched, prefix)
			rest.addAround(whole, inside, list.Lines[i])
		} else {
			rest.Prefixes, rest.Lines = append(rest.Prefixes, prefix), append(rest.Lines, list.Lines[i])
		}
	}
	taken := spansOf(Merge(touched))
	for _, hole := range holes {
		if len(overlapping(taken, spanOf(hole.Masked()))) > 0 {
			cut = append(cut, hole)
		}
	}
	return rest, cut
}

func spansOf(prefixes []netip.Prefix) []span {
	spans := make([]span, len(prefixes))
	for i, prefix := range prefixes {
		spans[i] = spanOf(prefix)
	}
	return spans
}

// overlapping returns those of the sorted, disjoint spans that share an address with s.
func overlapping(spans []span, s span) []span {
	spans = spans[sort.Search(len(spans), func(i int) bool { return !spans[i].last.Less(s.first) }):]
	end := 0
	for end < len(spans) && !s.last.Less(spans[end].first) {
		end++
	}
	return spans[:end]
}

// addAround adds what sorted, disjoint holes that all overlap a span leave of it.
func (l *List) addAround(s span, holes []span, line uint32) {
	for _, hole := range holes {
		if s.first.Less(hole.first) {
			l.add(span{s.first, hole.first.Prev()}, line)
		}
		if !hole.last.Less(s.last) {
			return
		}
		s.first = hole.last.Next()
	}
	l.add(s, line)
}
