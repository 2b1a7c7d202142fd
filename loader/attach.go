package loader

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Mode says where the program runs.
type Mode string

const (
	// Auto is Native where the driver can, and otherwise Generic. So is "".
	Auto Mode = "auto"
	// Native runs in the driver, before the kernel spends anything on a packet.
	Native Mode = "native"
	// Generic runs on any interface, but later, and turns GRO off.
	Generic Mode = "generic"
)

// ErrNoInterface means that no network interface has the name.
var ErrNoInterface = errors.New("no such network interface: `ip link` lists them")

// Attachment is the program's place on one interface.
type Attachment struct {
	Name     string // under which it was attached; see Renames
	Mode     Mode   // Native or Generic
	Fallback string // the kernel's reason, if Auto had to take Generic
	Gone     bool   // the interface has vanished; Watch attaches it when it returns
}

// Attach filters an interface, and all members of a bond. It never displaces
// another XDP program. If the interface is already filtered in a mode that fits,
// nothing changes. A change of mode leaves it unfiltered for a moment, because
// the kernel runs only one mode at a time.
func (d *Datapath) Attach(name string, mode Mode) (Attachment, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	attached, err := d.attach(name, cmp.Or(mode, Auto))
	if err != nil {
		return Attachment{}, fmt.Errorf("attach to %q: %w", name, err)
	}
	return attached.describe(), nil
}

func (d *Datapath) attach(name string, mode Mode) (*nic, error) {
	attached, err := d.place(name, mode)
	if err != nil {
		return nil, err
	}
	return attached, errors.Join(d.nameDisplaced(), d.followInterfaces(d.current))
}

func (d *Datapath) place(name string, mode Mode) (*nic, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	if mode != Auto && mode != Native && mode != Generic {
		return nil, fmt.Errorf("unknown mode %q: use auto, native or generic", mode)
	}
	index, err := interfaceIndex(name)
	if err != nil {
		return nil, err
	}
	if err := d.pins.ensureGeneration(d.current); err != nil {
		return nil, err
	}
	present := d.nicAt(index)
	switch {
	case present == nil:
		return d.hook(name, index, mode)
	case present.satisfies(mode):
		present.wanted = mode
		return present, d.rename(present, name)
	}
	if err := d.unhook(present); err != nil {
		return nil, err
	}
	attached, err := d.hook(name, index, mode)
	if err != nil {
		_, failure := d.hook(present.name, index, present.wanted)
		return nil, errors.Join(err, failure)
	}
	return attached, nil
}

func interfaceIndex(name string) (int, error) {
	device, err := netlink.LinkByName(name)
	// The kernel answers EINVAL or ERANGE to a name that no interface could have.
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE) {
		return 0, ErrNoInterface
	}
	if err != nil {
		return 0, err
	}
	return device.Attrs().Index, nil
}

func (d *Datapath) nicAt(index int) *nic {
	for _, nic := range d.nics {
		if nic.index() == index {
			return nic
		}
	}
	return nil
}

// hook attaches to an interface that has no link of ours, and takes over the
// name from any interface that had it before.
func (d *Datapath) hook(name string, index int, mode Mode) (*nic, error) {
	if err := d.followInterfaces(d.current); err != nil {
		return nil, err
	}
	defer d.refreshCookies()
	if err := d.pauseCookies(); err != nil { // until this interface accepts them too
		return nil, err
	}
	attached, err := hookNIC(d.current.program, name, index, mode)
	if err != nil {
		return nil, err
	}
	if err = d.vacate(name); err == nil {
		err = d.pins.addNIC(attached)
	}
	if err != nil {
		return nil, errors.Join(err, attached.unhook())
	}
	d.nics[name] = attached
	return attached, nil
}

func (d *Datapath) unhook(attached *nic) error {
	delete(d.nics, attached.name)
	return errors.Join(attached.unhook(), d.pins.removeNIC(attached.name))
}

// Detach stops filtering the interface that was attached under a name, or else has it now.
// It is no error if it was not filtered.
func (d *Datapath) Detach(name string) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return os.ErrClosed
	}
	defer d.refreshCookies()
	for _, attached := range d.nics {
		if d.nics[name] == nil && attached.newName() == name {
			return d.detach(attached.name)
		}
	}
	return d.detach(name)
}

func (d *Datapath) detach(name string) error {
	attached := d.nics[name]
	if attached == nil {
		return nil
	}
	if err := errors.Join(d.unhook(attached), d.forgetTraffic()); err != nil {
		return fmt.Errorf("detach from %q: %w", name, err)
	}
	return nil
}

// DetachAll removes every link and pin. The Datapath keeps its policy, bans and
// counters until Close, and Apply or Attach pins them again.
func (d *Datapath) DetachAll() (err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return os.ErrClosed
	}
	d.cookies.dismissWarden()
	for name := range d.nics {
		err = errors.Join(err, d.detach(name))
	}
	return errors.Join(err, d.pins.removeAll())
}

// Attachments returns the filtered interfaces, sorted by name.
func (d *Datapath) Attachments() (attachments []Attachment) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.nics)) {
		attachments = append(attachments, d.nics[name].describe())
	}
	return attachments
}
