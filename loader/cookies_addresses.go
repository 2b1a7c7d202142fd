package loader

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/localnet"
)

// ownAddresses returns the addresses and locally routed prefixes that a client can reach
// through any interface, and for each whether it is on a VLAN.
func ownAddresses() (map[xdpDestinationKey]bool, error) {
	// Whatever interrupts a listing is an event too, on which Watch lists again.
	devices, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	assigned, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	vlans := map[int]bool{}
	for _, device := range devices {
		_, vlans[device.Attrs().Index] = device.(*netlink.Vlan)
	}
	routed, err := localnet.Prefixes()
	if err != nil {
		return nil, err
	}
	addresses := map[xdpDestinationKey]bool{}
	for _, prefix := range routed {
		if prefix.Addr().IsGlobalUnicast() {
			addresses[destinationKey(prefix, 0)] = false
		}
	}
	for _, entry := range assigned {
		address, _ := netip.AddrFromSlice(entry.IP)
		if address.IsGlobalUnicast() && entry.Flags&unix.IFA_F_TENTATIVE == 0 {
			addresses[ownKey(address)] = vlans[entry.LinkIndex]
		}
	}
	return addresses, nil
}

func ownKey(address netip.Addr) xdpDestinationKey {
	return destinationKey(netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), 0)
}

// answerFor makes these the addresses for which XDP may answer SYNs.
func (g *generation) answerFor(addresses map[xdpDestinationKey]bool) error {
	table := g.maps[xdpMapOwnAddresses]
	var stale []xdpDestinationKey
	var address xdpDestinationKey
	entries := table.Iterate()
	for entries.Next(&address, new(bool)) {
		if _, kept := addresses[address]; !kept {
			stale = append(stale, address)
		}
	}
	err := entries.Err()
	for _, address := range stale {
		err = errors.Join(err, table.Delete(address))
	}
	if len(addresses) >= int(table.MaxEntries()) {
		return errors.Join(err, fmt.Errorf("the host has %d addresses, and the table holds %d", len(addresses), table.MaxEntries()-1), g.answerFor(nil))
	}
	for address, onVLAN := range addresses {
		err = errors.Join(err, table.Put(address, onVLAN))
	}
	return err
}
