package loader

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// A link is known by the name under which it was attached, whatever its interface is called
// later. One that loses that name to another interface takes its present name, and until that is
// free it has this prefix, which no interface's name can have.
const displacedPrefix = "displaced "

// newName returns what the interface is called, or "" if it has gone or still answers to n.name.
func (n *nic) newName() string {
	own := n.index()
	if named, _ := interfaceIndex(n.name); own == 0 || named == own {
		return ""
	}
	device, err := netlink.LinkByIndex(own)
	if err != nil {
		return ""
	}
	return device.Attrs().Name
}

// Renames returns the present name of each interface that has been renamed, by its Attachment's.
func (d *Datapath) Renames() map[string]string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	renames := map[string]string{}
	for old, attached := range d.nics {
		if name := attached.newName(); name != "" {
			renames[old] = name
		}
	}
	return renames
}

// vacate frees a name. An interface that had it before a renaming stays filtered.
func (d *Datapath) vacate(name string) error {
	if holder := d.nics[name]; holder != nil && holder.index() != 0 {
		return d.rename(holder, fmt.Sprint(displacedPrefix, holder.index()))
	}
	return d.detach(name)
}

// rename makes a link known by another name.
func (d *Datapath) rename(renamed *nic, name string) error {
	if renamed.name == name {
		return nil
	}
	if err := d.vacate(name); err != nil {
		return err
	}
	if err := d.pins.renameNIC(renamed.name, name); err != nil {
		return err
	}
	delete(d.nics, renamed.name)
	renamed.name, d.nics[name] = name, renamed
	return nil
}

func (d *Datapath) nameDisplaced() (err error) {
	for _, displaced := range slices.Collect(maps.Values(d.nics)) {
		if !strings.HasPrefix(displaced.name, displacedPrefix) {
			continue
		}
		if displaced.index() == 0 {
			err = errors.Join(err, d.detach(displaced.name))
		} else if name := displaced.newName(); name != "" && d.nics[name] == nil {
			err = errors.Join(err, d.rename(displaced, name))
		}
	}
	return err
}

// followInterfaces tells a program which indexes the rules' names now have. A renamed
// interface keeps the rules that name it as it was attached.
func (d *Datapath) followInterfaces(g *generation) error {
	if !g.interfaces.nameAny() {
		return nil
	}
	devices, err := netlink.LinkList()
	// A change that interrupts the listing also makes Watch come here again.
	if err == nil || errors.Is(err, netlink.ErrDumpInterrupted) {
		err = g.writeInterfaces(g.interfaces.byIndex(d.withAttachedNames(devices)))
	}
	if err != nil {
		return fmt.Errorf("find the interfaces that the rules name: %w", err)
	}
	return nil
}

func (d *Datapath) withAttachedNames(devices []netlink.Link) []netlink.Link {
	names := map[int]string{}
	for name, attached := range d.nics {
		names[attached.index()] = name
	}
	for _, device := range devices {
		if name, attached := names[device.Attrs().Index]; attached {
			device.Attrs().AltNames = append(device.Attrs().AltNames, name)
		}
	}
	return devices
}
