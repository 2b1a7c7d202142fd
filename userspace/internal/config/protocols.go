package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The numbers of the IP protocols that have names in the configuration.
const (
	ICMP   uint8 = 1
	TCP    uint8 = 6
	UDP    uint8 = 17
	ICMPv6 uint8 = 58
)

var (
	protocolNumbers = map[string][]uint8{"tcp": {TCP}, "udp": {UDP}, "icmp": {ICMP, ICMPv6}}

	parsePorts = rangeWithin(0, 65535)
)

// decodeProtocols returns sorted numbers.
func decodeProtocols(n *node) []uint8 {
	protocols := slices.Concat(parseList(n, parseProtocol)...)
	slices.Sort(protocols)
	return slices.Compact(protocols)
}

func parseProtocol(text string) ([]uint8, error) {
	if numbers, found := protocolNumbers[strings.ToLower(text)]; found {
		return numbers, nil
	}
	number, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return nil, fmt.Errorf("%s is not tcp, udp, icmp or a protocol's number from 0 to 255", quote(text))
	}
	return []uint8{uint8(number)}, nil
}

func lacksPorts(protocol uint8) bool { return protocol != TCP && protocol != UDP }

// decodePorts returns sorted ranges that neither overlap nor touch.
func decodePorts(n *node, protocols []uint8) []Range {
	if n != nil && slices.ContainsFunc(protocols, lacksPorts) {
		n.fail("only tcp and udp have ports; give the other protocols an entry of their own")
	}
	return mergeRanges(parseList(n, parsePorts))
}

// trafficLabel names protocols and ports for people, as in "tcp 80,443".
func trafficLabel(protocols []uint8, ports []Range) string {
	const maxShown = 3
	var kinds, numbers []string
	for _, protocol := range protocols[:min(len(protocols), maxShown)] {
		kind := strconv.Itoa(int(protocol))
		for name, named := range protocolNumbers {
			if slices.Contains(named, protocol) {
				kind = name
			}
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, port := range ports[:min(len(ports), maxShown)] {
		numbers = append(numbers, port.String())
	}
	return strings.TrimSpace(cmp.Or(strings.Join(kinds, ","), "all") + " " + strings.Join(numbers, ","))
}
