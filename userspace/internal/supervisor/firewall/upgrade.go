package firewall

import (
	"slices"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// Rehearse shows that the kernel accepts a configuration's program. It attaches nothing and reads no
// feed. It is for a Firewall that pins nothing.
func (f *Firewall) Rehearse(c *config.Config) error {
	unfed := *c
	unfed.Firewall.Feeds = nil
	return f.configure(&unfed, func(next *policy) error {
		if len(c.Interfaces) == 0 {
			return nil
		}
		return f.filter(next, nil, false)
	})
}

// SaveBans returns once the journal, from which a successor takes its bans, is up to date.
func (f *Firewall) SaveBans() error { return f.store.Save() }

// KeepAttachments makes the next Apply attach and detach nothing, so that an operator's
// `attach` and `detach` outlast an upgrade.
func (f *Firewall) KeepAttachments() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.keepAttachments = true
}

// filterAsPinned enforces a policy wherever the pinned program runs. It needs the mutex.
func (f *Firewall) filterAsPinned(p *policy) error {
	f.keepAttachments = false
	if !loader.Pinned(f.options.PinDir) {
		return nil
	}
	if err := f.openKernel(); err != nil {
		return err
	}
	// Those that are attached already only learn their mode, for when they go and come back.
	attached := slices.DeleteFunc(slices.Clone(p.config.Interfaces), func(wanted config.Interface) bool {
		nic, found := named(f.kernel.Attachments(), wanted.Name)
		return !found || nic.Gone
	})
	return f.filter(p, attached, false)
}
