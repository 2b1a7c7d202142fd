package firewall

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Attach filters one more NIC by the configuration in force, in the mode that it
// gives that NIC. With no configuration, only the bans are enforced.
func (f *Firewall) Attach(nic string) (report.Interface, error) {
	defer f.logInterfaces(f.Interfaces())
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.unreadable != nil {
		return report.Interface{}, f.unreadable
	}
	return f.attach(f.policy.Load(), nic)
}

// AttachWith is Attach for when no daemon runs. It makes c the configuration in
// force and the last good one, but attaches and detaches no other NIC. Like a
// start, it passes over content that was never confirmed.
func (f *Firewall) AttachWith(c *config.Config, nic string) (attached report.Interface, err error) {
	if confirmed, reason, err := Substitute(f.options.StateDir, c); err != nil {
		return attached, err
	} else if confirmed != nil {
		f.options.Logger.Warn(reason + ", so the last confirmed configuration is used")
		c = confirmed
	}
	f.spareOthers(c)
	err = f.configure(c, func(next *policy) (err error) {
		attached, err = f.attach(next, nic)
		return err
	})
	return attached, err
}

func (f *Firewall) attach(p *policy, name string) (report.Interface, error) {
	wanted := config.Interface{Name: name}
	for _, configured := range p.config.Interfaces {
		if configured.Name == name {
			wanted.Mode = configured.Mode
		}
	}
	if err := f.filter(p, []config.Interface{wanted}, false); err != nil {
		return report.Interface{}, err
	}
	attached, _ := named(f.kernel.Attachments(), name)
	return describe(attached), nil
}

// filter makes the kernel enforce the policy on these interfaces and, if only is
// set, on no others. After an error the kernel is as it was.
func (f *Firewall) filter(p *policy, interfaces []config.Interface, only bool) error {
	unused := f.kernel == nil && !loader.Pinned(f.options.PinDir)
	if err := f.openKernel(); err != nil {
		return err
	}
	before := f.kernel.Attachments()
	err := f.install(p)
	if err == nil {
		err = f.attachEach(interfaces, only)
	}
	if err == nil && only {
		err = f.detachOthers(interfaces)
	}
	switch {
	case err != nil && unused:
		return errors.Join(err, f.kernel.DetachAll(), f.releaseKernel())
	case err != nil:
		return errors.Join(err, f.restore(before))
	case f.kernel.stopWatching == nil:
		f.kernel.watch(f.options.Logger)
	}
	return nil
}

// attachEach stops at the first failure. If patient, it passes over a NIC that the policy in force
// names too, and that was no better off before.
func (f *Firewall) attachEach(interfaces []config.Interface, patient bool) error {
	before := f.kernel.Attachments()
	for _, nic := range interfaces {
		_, err := f.kernel.Attach(nic.Name, loader.Mode(nic.Mode))
		was, found := named(before, nic.Name)
		noWorse := !found || was.Gone || errors.Is(err, loader.ErrNoInterface)
		if patient && noWorse && hasInterface(f.policy.Load().config.Interfaces, nic.Name) {
			continue
		}
		if err != nil && nic.Position.File != "" {
			err = fmt.Errorf("%s: %w", nic.Position, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Firewall) detachOthers(kept []config.Interface) error {
	return f.detachExcept(func(name string) bool { return hasInterface(kept, name) })
}

func hasInterface(interfaces []config.Interface, name string) bool {
	return slices.ContainsFunc(interfaces, func(nic config.Interface) bool { return nic.Name == name })
}

func (f *Firewall) detachExcept(keep func(name string) bool) (err error) {
	for _, nic := range f.kernel.Attachments() {
		if !keep(nic.Name) {
			err = errors.Join(err, f.kernel.Detach(nic.Name))
		}
	}
	return err
}

// restore returns to the policy in force and to these attachments.
func (f *Firewall) restore(before []loader.Attachment) error {
	err := f.detachExcept(func(name string) bool {
		_, was := named(before, name)
		return was
	})
	for _, was := range before {
		if now, _ := named(f.kernel.Attachments(), was.Name); now.Mode != was.Mode && !was.Gone {
			_, failure := f.kernel.Attach(was.Name, was.Mode)
			err = errors.Join(err, failure)
		}
	}
	if f.kernel.policy != nil {
		err = errors.Join(err, f.install(f.policy.Load()))
	}
	return err
}

// Detach stops filtering a NIC. It is no error if it was not filtered.
func (f *Firewall) Detach(nic string) error {
	defer f.logInterfaces(f.Interfaces())
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := f.adoptPins(); err != nil || f.kernel == nil {
		return err
	}
	return f.kernel.Detach(nic)
}

// DetachAll removes every link and pin. The bans stay in the journal.
func (f *Firewall) DetachAll() error {
	defer f.logInterfaces(f.Interfaces())
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.detachAll()
}

func (f *Firewall) detachAll() error {
	if err := f.adoptPins(); err != nil || f.kernel == nil {
		return err
	}
	return f.kernel.DetachAll()
}

// DetachAll removes every link and pin while no daemon runs. It is the way out of
// a lock-out, so it needs nothing from the state directory.
func DetachAll(pinDir string) error {
	if !loader.Pinned(pinDir) {
		return nil
	}
	datapath, err := loader.Open(pinDir)
	if errors.Is(err, loader.ErrLocked) {
		return fmt.Errorf("pin directory %s: %w", pinDir, ErrLocked)
	} else if err != nil {
		return err
	}
	return errors.Join(datapath.DetachAll(), datapath.Close())
}

// Interfaces lists the NICs that this Firewall has attached or adopted, by name.
func (f *Firewall) Interfaces() []report.Interface {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	interfaces := []report.Interface{}
	if f.kernel != nil {
		renames := f.kernel.Renames()
		for _, nic := range f.kernel.Attachments() {
			described := describe(nic)
			if name, renamed := renames[nic.Name]; renamed {
				described.Name, described.RenamedFrom = name, nic.Name
			}
			interfaces = append(interfaces, described)
		}
	}
	return interfaces
}

func describe(nic loader.Attachment) report.Interface {
	if nic.Gone {
		return report.Interface{Name: nic.Name, Mode: report.Absent}
	}
	return report.Interface{Name: nic.Name, Mode: string(nic.Mode), Fallback: nic.Fallback}
}

func named(attachments []loader.Attachment, name string) (loader.Attachment, bool) {
	for _, nic := range attachments {
		if nic.Name == name {
			return nic, true
		}
	}
	return loader.Attachment{}, false
}
