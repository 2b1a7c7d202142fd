package loader

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/internal/capacity"
)

const pagePorts = len(xdpPortPage{}.Spans)

// Destination is some TCP ports on every address of a prefix.
type Destination struct {
	Prefix netip.Prefix
	Ports  PortRange
}

// setDestinations sizes and fills the maps of bpf/destinations.h. The longest
// prefix that has a port wins, and of equal ones the first.
func setDestinations(spec *ebpf.CollectionSpec, destinations []Destination, number func(index int) uint32) error {
	pages, err := cutPorts(destinations)
	if err != nil {
		return err
	}
	spanOf := func(port uint16) int { return int(pages[int(port)/pagePorts].Spans[int(port)%pagePorts]) }
	numbers := map[xdpDestinationKey]uint32{}
	for i, destination := range slices.Backward(destinations) {
		for span := spanOf(destination.Ports.First); span <= spanOf(destination.Ports.Last); span++ {
			numbers[destinationKey(destination.Prefix, span)] = number(i)
		}
		if len(numbers) > capacity.Destinations {
			return fmt.Errorf("the prefixes and the port ranges that cut across them need over %d table entries: merge some", capacity.Destinations)
		}
	}
	spans, trie := spec.Maps[xdpMapPortSpans], spec.Maps[xdpMapDestinations]
	spans.MaxEntries, trie.MaxEntries = uint32(max(1, len(pages))), uint32(max(1, len(numbers)))
	for i, page := range pages {
		spans.Contents = append(spans.Contents, ebpf.MapKV{Key: uint32(i), Value: page})
	}
	for key, value := range numbers {
		trie.Contents = append(trie.Contents, ebpf.MapKV{Key: key, Value: value})
	}
	return nil
}

// cutPorts numbers the spans from 1, in rising order, so that a range's are consecutive.
func cutPorts(destinations []Destination) (pages []xdpPortPage, err error) {
	opened := map[int]int{} // at each edge, the ranges that begin less those that have ended
	for _, d := range destinations {
		if !d.Prefix.IsValid() || d.Ports.First == 0 || d.Ports.First > d.Ports.Last {
			return nil, fmt.Errorf("%s, ports %d-%d, is no destination: give a prefix and a rising range from 1", d.Prefix, d.Ports.First, d.Ports.Last)
		}
		opened[int(d.Ports.First)]++
		opened[int(d.Ports.Last)+1]--
	}
	edges, open := slices.Sorted(maps.Keys(opened)), 0
	for i, edge := range edges {
		open += opened[edge]
		for port := edge; open > 0 && port < edges[i+1]; port++ {
			for len(pages) <= port/pagePorts {
				pages = append(pages, xdpPortPage{})
			}
			pages[port/pagePorts].Spans[port%pagePorts] = uint16(i + 1)
		}
	}
	return pages, nil
}

func destinationKey(prefix netip.Prefix, span int) xdpDestinationKey {
	const leadingBits = 32 // of the span and the family
	key := xdpDestinationKey{
		Length:  uint32(leadingBits + 128 - prefix.Addr().BitLen() + prefix.Bits()),
		Span:    uint16(span),
		Address: kernelAddress(prefix.Masked().Addr()),
	}
	if prefix.Addr().Is6() {
		key.Ipv6 = 1
	}
	return key
}
