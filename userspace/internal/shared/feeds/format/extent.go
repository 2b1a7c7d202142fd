package format

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// An extent makes a range of two cells: its start, and what tells where it ends.
type extent func(start, cell string) (span, error)

var errCount = errors.New("has an impossible count of addresses")

func byEnd(start, end string) (span, error) {
	first, firstOK := parseBound(start)
	last, lastOK := parseBound(end)
	if !firstOK || !lastOK {
		return span{}, errNoAddress
	}
	return newSpan(first, last)
}

func byLength(start, length string) (span, error) {
	return parseSpan(start + "/" + strings.TrimPrefix(length, "/"))
}

func byCount(start, cell string) (span, error) {
	first, ok := parseBound(start)
	if !ok {
		return span{}, errNoAddress
	}
	count, err := strconv.ParseUint(cell, 10, 64)
	high, low := halves(first)
	low, carry := bits.Add64(low, count-1, 0)
	high, carry = bits.Add64(high, 0, carry)
	last := netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, high), low)))
	if err != nil || count == 0 || carry > 0 || last.Is4In6() != first.Unmap().Is4() {
		return span{}, errCount
	}
	return newSpan(first, last)
}

// parseBound reads an address, or the integer that databases write for it.
func parseBound(text string) (netip.Addr, bool) {
	const mostDigits = 39 // of 1<<128
	if !isNumber(text) || len(text) > mostDigits {
		return parseAddress(text)
	}
	if value, err := strconv.ParseUint(text, 10, 32); err == nil {
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(value)))), true
	}
	value, _ := new(big.Int).SetString(text, 10)
	if value.BitLen() > 128 {
		return netip.Addr{}, false
	}
	return netip.AddrFrom16([16]byte(value.FillBytes(make([]byte, 16)))), true
}

func isNumber(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

func isAddress(text string) bool {
	_, ok := parseAddress(text)
	return ok
}

// parseMask gives the length of a dotted or hexadecimal mask, or of its inverse, as routers write it.
// It refuses 0.0.0.0, which is one address to routers and all of them to others.
func parseMask(text string) (ones int, ok bool) {
	var value uint64
	if address, ok := parseAddress(text); ok && address.Is4() {
		_, value = halves(address)
	} else if digits, ok := strings.CutPrefix(text, "0x"); ok && len(digits) == 8 {
		value, _ = strconv.ParseUint(digits, 16, 32)
	}
	mask := uint32(value)
	if mask == 0 {
		return 0, false
	}
	if mask <= math.MaxInt32 {
		mask = ^mask
	}
	ones = bits.OnesCount32(mask)
	return ones, bits.LeadingZeros32(^mask) == ones
}

// parseWildcard reads 192.0.2.* and 192.0.*.*.
func parseWildcard(text string) (span, error) {
	fixed := text
	for strings.HasSuffix(fixed, ".*") {
		fixed = strings.TrimSuffix(fixed, ".*")
	}
	octets := strings.Count(fixed, ".") + 1
	if octets > 3 || strings.Count(text, ".") > 3 || strings.ContainsAny(fixed, "*:") {
		return span{}, errNoAddress
	}
	return parseRange(fixed+strings.Repeat(".0", 4-octets), fixed+strings.Repeat(".255", 4-octets))
}

// isMask reports whether a cell can only be meant as the mask or length of the address beside it.
func isMask(start, cell string) bool {
	if length, slashed := strings.CutPrefix(cell, "/"); slashed && isNumber(length) {
		return isAddress(start)
	}
	ones, ok := parseMask(strings.TrimPrefix(cell, "/"))
	return ok && ones >= 8 && start != cell && isAddress(start) // 224.0.0.0 is rather an address
}

// isBlock reports whether two cells bound whole networks, as two hosts all but never do.
func isBlock(start, end string) bool {
	s, err := byEnd(start, end)
	if err != nil || isNumber(start) && len(end) < len("16777215") { // small numbers are not addresses
		return false
	}
	starts, ends := trailingZeros(s.first), trailingZeros(s.last.Next())
	size := highestDifference(s.first, s.last) + 1
	mixed := isNumber(start) != isNumber(end) // the number may be a time
	return min(starts, ends) >= min(max(size, 2), 8) && (!mixed || size <= 24)
}

// isNear reports whether two addresses are in order, and share the first half of their bits.
func isNear(start, end string) bool {
	s, err := byEnd(start, end)
	return err == nil && highestDifference(s.first, s.last) < s.first.BitLen()/2
}

// sizeFits reports whether a number is the count or the length of a network that starts at an address.
func sizeFits(start, cell string) bool {
	address, ok := parseAddress(start)
	number := looseNumber(cell)
	if !ok {
		return false
	}
	room, width := uint64(trailingZeros(address)), uint64(address.BitLen())
	if address.Is6() && room < 8 {
		return false
	}
	return number >= 8 && number < width && width-number <= room ||
		number >= 4 && bits.OnesCount64(number) == 1 && uint64(bits.TrailingZeros64(number)) <= room
}

var (
	digitGroups = strings.NewReplacer(",", "", "'", "", "\u00a0", "")
	addressUnit = regexp.MustCompile(`^(?i:addr|ip|host|bit|\d{3}\b)`) // or digits grouped by spaces
)

// looseNumber reads what people and spreadsheets make of a whole number, such as
// "256.0" or "65,536 addresses", or gives 0. It only ever leads to a refusal.
func looseNumber(cell string) uint64 {
	word, unit := cutWord(digitGroups.Replace(cell))
	if unit != "" && !addressUnit.MatchString(unit) { // "8 attempts" is a note
		return 0
	}
	if number, err := strconv.ParseFloat(word, 64); err == nil && number >= 0 && number < 1<<53 && number == math.Trunc(number) {
		return uint64(number)
	}
	return 0
}

// sizeMayFit is sizeFits, or else any count after what looks like a network's first address.
func sizeMayFit(start, cell string) bool {
	const most = 1 << 24 // above it are dates and times
	address, ok := parseAddress(start)
	number := looseNumber(cell)
	return sizeFits(start, cell) || ok && number > 1 && number <= most && trailingZeros(address) >= 8
}
