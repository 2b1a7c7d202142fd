package loader

import (
	"errors"

	"github.com/vishvananda/netlink"
)

// interfaceMatches has the rules that name each interface.
type interfaceMatches map[string]xdpMatches

// everyInterface is the name under which the rules that name none are kept.
const everyInterface = ""

func (m interfaceMatches) accept(bit int, names []string) {
	if len(names) == 0 {
		names = []string{everyInterface}
	}
	for _, name := range names {
		matches := m[name]
		matches.set(bit)
		m[name] = matches
	}
}

func (m interfaceMatches) nameAny() bool {
	_, hasUnnamed := m[everyInterface]
	return len(m) > 1 || len(m) == 1 && !hasUnnamed
}

// of returns the rules that fit an interface with these names.
func (m interfaceMatches) of(names ...string) xdpMatches {
	all := m[everyInterface]
	for _, name := range names {
		for i, word := range m[name].Words {
			all.Words[i] |= word
		}
	}
	return all
}

// byIndex leaves out the interfaces that no rule names; index 0 stands for them.
func (m interfaceMatches) byIndex(devices []netlink.Link) map[uint32]xdpMatches {
	names := map[int][]string{}
	for _, device := range devices {
		names[device.Attrs().Index] = append(device.Attrs().AltNames, device.Attrs().Name)
	}
	indexed := map[uint32]xdpMatches{0: m.of()}
	for _, device := range devices {
		own := names[device.Attrs().Index]
		if _, bonded := device.Attrs().Slave.(*netlink.BondSlave); bonded {
			own = append(own, names[device.Attrs().MasterIndex]...)
		}
		if matches := m.of(own...); matches != indexed[0] {
			indexed[uint32(device.Attrs().Index)] = matches
		}
	}
	return indexed
}

func (g *generation) writeInterfaces(wanted map[uint32]xdpMatches) (err error) {
	target := g.maps[xdpMapRuleInterfaces]
	var stale []uint32
	var index uint32
	entries := target.Iterate()
	for entries.Next(&index, new(xdpMatches)) {
		if _, stays := wanted[index]; !stays {
			stale = append(stale, index)
		}
	}
	for _, index := range stale {
		err = errors.Join(err, target.Delete(index))
	}
	for index, matches := range wanted {
		err = errors.Join(err, target.Put(index, matches))
	}
	return errors.Join(err, entries.Err())
}
