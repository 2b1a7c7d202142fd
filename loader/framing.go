package loader

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// framingMaps carry over to the next generation, as the interfaces do.
var framingMaps = []string{xdpMapFramings, xdpMapFramingHints}

// CheckFraming says why the program could not find the IP header in an interface's packets, or returns nil.
func CheckFraming(device netlink.Link) error {
	_, err := framingOf(device)
	return err
}

// framingOf says what the kernel shows XDP before the IP header. With an error it gives Ethernet.
func framingOf(device netlink.Link) (xdpFraming, error) {
	switch device := device.(type) {
	case *netlink.Xfrmi, *netlink.Vti:
		return xdpFramingFRAMING_CARRIER, nil
	case *netlink.Gretun:
		toOne := device.Remote != nil && !device.Remote.IsUnspecified() && !device.Remote.IsMulticast()
		switch {
		case toOne || device.FlowBased || device.Attrs().EncapType != "gre": // the last is GRE over IPv6
			return xdpFramingFRAMING_NONE, nil
		case device.EncapType == uint16(netlink.None):
			return xdpFramingFRAMING_OUTER_GRE, nil
		}
		return xdpFramingFRAMING_ETHERNET, errors.New("the XDP program cannot read GRE in UDP with no single peer, and would pass everything")
	}
	switch kind := device.Attrs().EncapType; kind {
	case "ether", "loopback":
		return xdpFramingFRAMING_ETHERNET, nil
	case "none", "ppp", "ipip", "sit", "tunnel6", fmt.Sprint("unknown", unix.ARPHRD_RAWIP):
		return xdpFramingFRAMING_NONE, nil
	default:
		return xdpFramingFRAMING_ETHERNET, fmt.Errorf("the XDP program cannot read the link type %s, and would pass everything", kind)
	}
}

// framings tells the program which interfaces are not Ethernet. See bpf/framing.h.
type framings struct{ maps map[string]*ebpf.Map }

// set also forgets the interfaces that have gone.
func (f framings) set(index int, framing xdpFraming) error {
	table := f.maps[xdpMapFramings]
	var hints uint64
	var stale []uint32
	var known uint32
	entries := table.Iterate()
	for entries.Next(&known, new(xdpFraming)) {
		_, err := netlink.LinkByIndex(int(known))
		if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone || int(known) == index && framing == xdpFramingFRAMING_ETHERNET {
			stale = append(stale, known)
		} else {
			hints |= 1 << (known % 64)
		}
	}
	err := entries.Err()
	for _, index := range stale {
		err = errors.Join(err, table.Delete(index))
	}
	if framing != xdpFramingFRAMING_ETHERNET {
		hints |= 1 << (index % 64)
		err = errors.Join(err, table.Put(uint32(index), framing))
	}
	if err == nil {
		err = f.maps[xdpMapFramingHints].Put(uint32(0), hints)
	}
	if err != nil {
		return fmt.Errorf("note its link type (there is room for %d interfaces that are not Ethernet): %w", table.MaxEntries(), err)
	}
	return nil
}

// blankEthernetHeader has no addresses, and the type of the IP packet that is to follow it.
func blankEthernetHeader(packet []byte) []byte {
	kind := uint16(unix.ETH_P_IP)
	if packet[0]>>4 == 6 {
		kind = unix.ETH_P_IPV6
	}
	return binary.BigEndian.AppendUint16(make([]byte, 12), kind)
}
