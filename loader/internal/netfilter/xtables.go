package netfilter

import (
	"encoding/binary"
	"math"
)

// xtTCP is struct xt_tcp.
type xtTCP struct {
	Sources, Destinations             Ports
	Option, FlagMask, Flags, Inverted uint8
}

// xtMultiport is struct xt_multiport_v1.
type xtMultiport struct {
	Side, Count uint8
	Ports       [15]uint16
	OpensRange  [15]bool
	Inverted    bool
}

const (
	xtTCPInvertsDestinations = 0x02
	xtMultiportDestination   = 1
)

// match judges one of the matches that iptables-nft borrows from iptables.
func (p packet) match(name string, revision int, settings []byte) truth {
	switch {
	case name == "comment":
		return yes
	case p.port == anyPort:
		return maybe
	case name == "tcp" && revision == 0:
		return p.matchTCP(settings)
	case name == "multiport" && revision == 1:
		return p.matchMultiport(settings)
	}
	return maybe
}

func (p packet) isFor(ports Ports) truth { return known(ports.First <= p.port && p.port <= ports.Last) }

func (p packet) matchTCP(settings []byte) truth {
	var tcp xtTCP
	if _, err := binary.Decode(settings, binary.NativeEndian, &tcp); err != nil {
		return maybe
	}
	port := p.isFor(tcp.Destinations).unless(tcp.Inverted&xtTCPInvertsDestinations != 0)
	if tcp != (xtTCP{Sources: Ports{0, math.MaxUint16}, Destinations: tcp.Destinations, Inverted: tcp.Inverted & xtTCPInvertsDestinations}) {
		return min(port, maybe) // it asks for more than the port
	}
	return port
}

func (p packet) matchMultiport(settings []byte) truth {
	var list xtMultiport
	if _, err := binary.Decode(settings, binary.NativeEndian, &list); err != nil || list.Side != xtMultiportDestination {
		return maybe
	}
	found, count := no, min(int(list.Count), len(list.Ports))
	for i := 0; i < count; i++ {
		first := list.Ports[i]
		if list.OpensRange[i] && i+1 < count {
			i++
		}
		found = max(found, p.isFor(Ports{first, list.Ports[i]}))
	}
	return found.unless(list.Inverted)
}
