// Package loader runs Cutwater's XDP program: it loads, attaches, pins and
// replaces it, writes its bans and marks, and reads its counters.
//
// [Open] gives a [Datapath]. [Datapath.Apply] loads a program for a [Policy],
// [Datapath.Attach] puts it on an interface, and [Datapath.SetBans] changes
// whom it drops without loading another. What is pinned keeps filtering after
// Close, and the next Open adopts it.
//
// Two smaller programs choose a new connection's socket: [Lookup] its listener,
// and [WorkerLoads] its worker. Neither is pinned.
//
// It needs Linux 6.1, and root or CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON; [Probe]
// says what is lacking. The compiled programs are embedded, so building needs no clang.
//
// Interface names, and the port range that Apply reads, belong to the network
// namespace of the calling thread.
package loader

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
)

// ErrOutdated means that the pins come from a version with other map layouts.
// Their program keeps filtering until Apply replaces it.
var ErrOutdated = errors.New("the pinned maps belong to another version of Cutwater: " +
	"start the daemon to rebuild them, or remove them with `cutwater detach --all`")

// Datapath is the XDP program with its maps and attachments. Its methods may be
// called from any goroutine. It owns all of its descriptors until Close.
type Datapath struct {
	mutex   sync.Mutex
	closed  bool
	pins    *pinDir     // nil if nothing is pinned
	current *generation // nil while the pins are outdated
	staged  []Ban       // for the generation that will replace outdated pins
	nics    map[string]*nic
	cookies cookies

	capturing atomic.Bool // if nothing is pinned; otherwise a file lock says
}

// Open adopts what is pinned in dir, without disturbing it, or else starts with
// the zero Policy and no bans. It fails with ErrLocked while another Datapath
// has dir open. An empty dir pins nothing, so filtering ends with Close.
//
// Over pins of another layout, Attach, SetBans and Stats fail with ErrOutdated
// until Apply. Call ReplaceBans before Apply, and no ban lapses in between.
func Open(dir string) (*Datapath, error) {
	if err := checkPrivileges(); err != nil {
		return nil, err
	}
	d := &Datapath{nics: map[string]*nic{}}
	if err := d.open(dir); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Datapath) open(dir string) (err error) {
	if dir == "" {
		return d.Apply(Policy{})
	}
	if d.pins, err = lockPinDir(dir); err != nil {
		return err
	}
	if err := d.pins.loadNICs(d.nics); err != nil {
		return fmt.Errorf("adopt the links in %s: %w; removing that directory detaches them", dir, err)
	}
	d.current, err = d.pins.loadGeneration()
	switch {
	case errors.Is(err, ErrOutdated):
		return nil
	case err != nil:
		return fmt.Errorf("adopt the program in %s: %w", dir, err)
	case d.current != nil:
		return d.runEverywhere(d.current) // a crash may have cut a switch short
	case len(d.nics) > 0:
		return nil // they run a program whose maps are out of reach, as if outdated
	default:
		return d.Apply(Policy{})
	}
}

// Apply loads a program for the policy and switches each interface to it
// between two packets. Bans, marks, counters and the debts to unchanged limits
// carry over. If it fails, nothing changes.
func (d *Datapath) Apply(policy Policy) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return os.ErrClosed
	}
	next, err := buildGeneration(policy, d.current, d.staged)
	if err != nil {
		return err
	}
	if err := d.switchTo(next); err != nil {
		next.close()
		return fmt.Errorf("switch to the new XDP program: %w", err)
	}
	d.current.close()
	d.current, d.staged = next, nil
	d.cookies.follow(policy)
	d.refreshCookies()
	return nil
}

func (d *Datapath) switchTo(next *generation) error {
	if err := d.followInterfaces(next); err != nil {
		return err
	}
	err := d.pins.replaceGeneration(next, func() error { return d.runEverywhere(next) })
	if err != nil && d.current != nil {
		return errors.Join(err, d.runEverywhere(d.current))
	}
	return err
}

func (d *Datapath) runEverywhere(g *generation) (err error) {
	for _, nic := range d.nics {
		err = errors.Join(err, nic.run(g.program))
	}
	return err
}

// usable says why there is no current generation to work on.
func (d *Datapath) usable() error {
	switch {
	case d.closed:
		return os.ErrClosed
	case d.current == nil:
		return ErrOutdated
	}
	return nil
}

// Close releases the descriptors and the lock. What is pinned keeps filtering.
func (d *Datapath) Close() (err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	for _, nic := range d.nics {
		if d.pins == nil {
			err = errors.Join(err, nic.unhook())
		} else {
			err = errors.Join(err, nic.close())
		}
	}
	clear(d.nics)
	d.cookies.close()
	d.current.close()
	return errors.Join(err, d.pins.unlock())
}
