package loader

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/loader/lists"
)

// matcher is the rules and limits in the form that bpf/matches.h searches.
type matcher struct {
	spans      []xdpSpan
	fields     [xdpFieldFIELDS]xdpSpanRange
	interfaces interfaceMatches
}

// value is a protocol, a port or an address, as a 128-bit number.
type value = xdpListKey

var largestValue = value{High: math.MaxUint64, Low: math.MaxUint64}

func addressValue(address netip.Addr) value {
	raw := address.As16()
	return value{High: binary.BigEndian.Uint64(raw[:8]), Low: binary.BigEndian.Uint64(raw[8:])}
}

func compareValues(a, b value) int {
	return cmp.Or(cmp.Compare(a.High, b.High), cmp.Compare(a.Low, b.Low))
}

func (m *xdpMatches) set(bit int)   { m.Words[bit/64] |= 1 << (bit % 64) }
func (m *xdpMatches) clear(bit int) { m.Words[bit/64] &^= 1 << (bit % 64) }

// edge is a value at which one range of a rule or limit starts (+1) or is over (-1).
type edge struct {
	at          value
	bit, change int
}

// field gathers the ranges of values that each rule or limit accepts.
type field []edge

func (f *field) accept(bit int, first, last value) {
	*f = append(*f, edge{first, bit, +1})
	if last != largestValue {
		low, carry := bits.Add64(last.Low, 1, 0)
		*f = append(*f, edge{value{High: last.High + carry, Low: low}, bit, -1})
	}
}

func (f *field) acceptAll(bit int) { f.accept(bit, value{}, largestValue) }

func (f *field) acceptNumbers(bit int, first, last uint64) {
	f.accept(bit, value{Low: first}, value{Low: last})
}

// A later fragment hides its ports, and sometimes its protocol. Whatever might
// pass its datagram accepts that, and what might drop it leaves it to the first.
func (f *field) acceptPorts(bit int, ports []PortRange, passes bool) {
	if len(ports) == 0 {
		f.acceptAll(bit)
		return
	}
	for _, r := range ports {
		f.acceptNumbers(bit, uint64(r.First), uint64(r.Last))
	}
	if passes {
		f.acceptNumbers(bit, uint64(xdpUnknownUNKNOWN_PORT), uint64(xdpUnknownUNKNOWN_PORT))
	}
}

func (f *field) acceptProtocols(bit int, rule Rule) {
	protocols := rule.Protocols
	needsPorts := len(rule.Ports)+len(rule.SourcePorts) > 0
	if len(protocols) == 0 && !needsPorts {
		f.acceptAll(bit)
		return
	}
	withPorts := []uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP}
	if len(protocols) == 0 {
		protocols = withPorts
	}
	for _, protocol := range protocols {
		if !needsPorts || slices.Contains(withPorts, protocol) {
			f.acceptNumbers(bit, uint64(protocol), uint64(protocol))
		}
	}
	if !rule.Drop {
		f.acceptNumbers(bit, uint64(xdpUnknownUNKNOWN_PROTOCOL), uint64(xdpUnknownUNKNOWN_PROTOCOL))
	}
}

func acceptPrefixes(ipv4, ipv6 *field, bit int, prefixes []netip.Prefix) {
	if len(prefixes) == 0 {
		ipv4.acceptAll(bit)
		ipv6.acceptAll(bit)
	}
	for _, prefix := range prefixes {
		prefix = lists.Canonical(prefix)
		first, hostBits := addressValue(prefix.Addr()), prefix.Addr().BitLen()-prefix.Bits()
		last := value{High: first.High | (1<<max(0, hostBits-64) - 1), Low: first.Low | (1<<hostBits - 1)}
		if prefix.Addr().Is4() {
			ipv4.accept(bit, first, last)
		} else {
			ipv6.accept(bit, first, last)
		}
	}
}

// spans sweeps over the edges. A rule's own ranges may overlap, so it counts them.
func (f *field) spans() []xdpSpan {
	slices.SortFunc(*f, func(a, b edge) int { return compareValues(a.at, b.at) })
	spans := []xdpSpan{{}}
	var depths [capacity.Rules + capacity.Limits]int
	for _, e := range *f {
		if last := spans[len(spans)-1]; last.Start != e.at {
			spans = append(spans, xdpSpan{Start: e.at, Matches: last.Matches})
		}
		matches := &spans[len(spans)-1].Matches
		if depths[e.bit] += e.change; depths[e.bit] > 0 {
			matches.set(e.bit)
		} else {
			matches.clear(e.bit)
		}
	}
	return spans
}

func compileMatcher(rules []Rule, limits []Limit) *matcher {
	m := &matcher{interfaces: interfaceMatches{}}
	var fields [xdpFieldFIELDS]field
	var all xdpMatches
	add := func(bit int, rule Rule) {
		all.set(bit)
		fields[xdpFieldFIELD_PROTOCOL].acceptProtocols(bit, rule)
		fields[xdpFieldFIELD_PORT].acceptPorts(bit, rule.Ports, !rule.Drop)
		fields[xdpFieldFIELD_SOURCE_PORT].acceptPorts(bit, rule.SourcePorts, !rule.Drop)
		acceptPrefixes(&fields[xdpFieldFIELD_FROM_IPV4], &fields[xdpFieldFIELD_FROM_IPV6], bit, rule.From)
		acceptPrefixes(&fields[xdpFieldFIELD_TO_IPV4], &fields[xdpFieldFIELD_TO_IPV6], bit, rule.To)
		m.interfaces.accept(bit, rule.Interfaces)
	}
	for i, rule := range rules {
		add(i, rule)
	}
	for i, limit := range limits {
		add(capacity.Rules+i, Rule{Protocols: limit.Protocols, Ports: limit.Ports, Drop: true})
	}
	for i := range fields {
		spans := fields[i].spans()
		// The first field is always searched, which clears the bits that stand for nothing.
		if i > 0 && len(spans) == 1 && spans[0].Matches == all {
			continue
		}
		m.fields[i] = xdpSpanRange{First: uint32(len(m.spans)), Count: uint32(len(spans))}
		m.spans = append(m.spans, spans...)
	}
	return m
}

func (m *matcher) copySpans(target *ebpf.Map) error {
	indexes := make([]uint32, len(m.spans))
	for i := range indexes {
		indexes[i] = uint32(i)
	}
	if _, err := target.BatchUpdate(indexes, m.spans, nil); err != nil {
		return fmt.Errorf("copy the rules into the kernel: %w", err)
	}
	return nil
}
