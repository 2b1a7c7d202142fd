package format

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"net/netip"
	"strings"
)

// span is the addresses from first to last, both included and of one family.
type span struct{ first, last netip.Addr }

var (
	errNoAddress  = errors.New("is not an address, a CIDR or a range")
	errLength     = errors.New("has an impossible prefix length")
	errBackwards  = errors.New("ends before it starts")
	errFamilies   = errors.New("mixes IPv4 and IPv6")
	errEverything = errors.New("covers every address, which a feed may not")
)

// parseSpan reads an address, a CIDR or a range, in any spelling that is one word.
func parseSpan(text string) (span, error) {
	if first, last, isRange := strings.Cut(text, "-"); isRange {
		return parseRange(trim(first), trim(last))
	}
	text, length, hasLength := strings.Cut(text, "/")
	address, ok := parseAddress(text)
	if !ok {
		if !hasLength && strings.HasSuffix(text, ".*") {
			return parseWildcard(text)
		}
		return span{}, errNoAddress
	}
	if !hasLength {
		return newSpan(address, address)
	}
	ones, ok := parseDecimal(length)
	if !ok && address.Is4() {
		ones, ok = parseMask(length)
	}
	if !ok || ones > address.BitLen() {
		return span{}, errLength
	}
	whole := spanOf(netip.PrefixFrom(address, ones).Masked())
	if whole.first.Is4In6() {
		return newSpan(whole.first, whole.last)
	}
	return whole, whole.check()
}

func parseRange(from, to string) (span, error) {
	first, firstOK := parseAddress(from)
	last, lastOK := parseAddress(to)
	if !firstOK || !lastOK {
		return span{}, errNoAddress
	}
	return newSpan(first, last)
}

func newSpan(first, last netip.Addr) (span, error) {
	s := span{first.Unmap(), last.Unmap()}
	return s, s.check()
}

func (s span) check() error {
	switch {
	case s.first.Is4() != s.last.Is4():
		return errFamilies
	case s.last.Less(s.first):
		return errBackwards
	case s.first.IsUnspecified() && !s.last.Next().IsValid():
		return errEverything
	}
	return nil
}

// parseAddress differs from netip's in reading padded octets, as decimal.
func parseAddress(text string) (netip.Addr, bool) {
	if strings.Contains(text[:min(len(text), len("ffff:"))], ":") {
		address, err := netip.ParseAddr(text)
		return address, err == nil && address.Zone() == ""
	}
	var octets [4]byte
	for i := range octets {
		digits, rest, more := strings.Cut(text, ".")
		value, ok := parseDecimal(digits)
		if !ok || value > math.MaxUint8 || more != (i < 3) {
			return netip.Addr{}, false
		}
		octets[i], text = byte(value), rest
	}
	return netip.AddrFrom4(octets), true
}

// parseDecimal reads one to three digits.
func parseDecimal(digits string) (value int, ok bool) {
	for _, digit := range []byte(digits) {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		value = 10*value + int(digit-'0')
	}
	return value, len(digits) >= 1 && len(digits) <= 3
}

// spanOf takes a masked prefix.
func spanOf(prefix netip.Prefix) span {
	first := prefix.Addr()
	hostBits := first.BitLen() - prefix.Bits()
	high, low := halves(first)
	var last [16]byte
	binary.BigEndian.PutUint64(last[:8], high|(1<<max(hostBits-64, 0)-1))
	binary.BigEndian.PutUint64(last[8:], low|(1<<hostBits-1))
	if first.Is4() {
		return span{first, netip.AddrFrom4([4]byte(last[12:]))}
	}
	return span{first, netip.AddrFrom16(last)}
}

// prefixes yields the fewest prefixes that cover the span, in order.
func (s span) prefixes(yield func(netip.Prefix) bool) {
	beyond := s.last.Next() // not valid after the family's last address
	for first := s.first; ; {
		// A prefix is as wide as first's zeros allow, short of reaching beyond.
		hostBits := min(trailingZeros(first), first.BitLen())
		if beyond.IsValid() {
			hostBits = min(hostBits, highestDifference(first, beyond))
		}
		prefix := netip.PrefixFrom(first, first.BitLen()-hostBits)
		if first = spanOf(prefix).last.Next(); !yield(prefix) || first == beyond {
			return
		}
	}
}

func halves(address netip.Addr) (high, low uint64) {
	octets := address.As16()
	return binary.BigEndian.Uint64(octets[:8]), binary.BigEndian.Uint64(octets[8:])
}

func trailingZeros(address netip.Addr) int {
	high, low := halves(address)
	if low == 0 {
		return 64 + bits.TrailingZeros64(high)
	}
	return bits.TrailingZeros64(low)
}

// highestDifference counts the bits below the highest in which two addresses differ.
func highestDifference(a, b netip.Addr) int {
	aHigh, aLow := halves(a)
	bHigh, bLow := halves(b)
	if aHigh != bHigh {
		return 63 + bits.Len64(aHigh^bHigh)
	}
	return bits.Len64(aLow^bLow) - 1
}
