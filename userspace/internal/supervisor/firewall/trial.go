package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// BeginTrial records that c is about to be applied unconfirmed. Once it returns, a start will not
// use c, and nothing that is applied becomes the last good configuration until Confirm or EndTrial.
// It may be called again during a trial.
func (f *Firewall) BeginTrial(c *config.Config) error {
	if err := f.markUnconfirmed(c); err != nil {
		return fmt.Errorf("cannot record that the change is unconfirmed, so it is not applied: %w", err)
	}
	f.feeds.Hold()
	return nil
}

func (f *Firewall) markUnconfirmed(c *config.Config) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	confirmed := cmp.Or(f.wayBack, &f.policy.Load().config.Sources)
	if dir := f.options.StateDir; dir != "" {
		// An earlier attempt to store the way back may have failed, or the file been removed.
		if err := saveLastGood(dir, *confirmed); err != nil {
			return err
		}
		if err := amendUnconfirmed(dir, func(u *unconfirmed) { u.add(c.Sources); u.remove(*confirmed) }); err != nil {
			return err
		}
	}
	f.wayBack = confirmed
	return nil
}

// Confirm makes the configuration in force the last good one, and ends any trial. After an error the trial goes on.
func (f *Firewall) Confirm() error {
	confirmed := f.policy.Load().config.Sources
	f.mutex.Lock()
	var err error
	if f.wayBack != nil && f.options.StateDir != "" {
		err = saveLastGood(f.options.StateDir, confirmed)
	}
	f.mutex.Unlock()
	if err != nil {
		return fmt.Errorf("cannot store the configuration, so it stays unconfirmed: %w", err)
	}
	f.endTrial(func(u *unconfirmed) { u.remove(confirmed) })
	return nil
}

// EndTrial follows the return to the last good configuration. What was tried stays unconfirmed.
func (f *Firewall) EndTrial() { f.endTrial(func(*unconfirmed) {}) }

func (f *Firewall) endTrial(amend func(*unconfirmed)) {
	f.feeds.Release()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.wayBack = nil
	if f.options.StateDir == "" {
		return
	}
	// A stale record does no harm, since the last good configuration counts as confirmed whatever it says.
	if err := amendUnconfirmed(f.options.StateDir, func(u *unconfirmed) { u.Pending = false; amend(u) }); err != nil {
		f.options.Logger.Warn("cannot update the record of unconfirmed changes", "error", err)
	}
}

// Restore is Apply for a start or a way back, which must not fail for the sake of one NIC.
func (f *Firewall) Restore(c *config.Config) error {
	if len(c.Interfaces) == 0 {
		return f.Apply(c)
	}
	return f.configure(c, func(next *policy) error {
		if err := f.filter(next, nil, false); err != nil {
			return err
		}
		// Others are detached only once these are filtered, but may be in their way, as a bond's members are.
		failed := slices.DeleteFunc(slices.Clone(c.Interfaces), func(nic config.Interface) bool {
			return f.attachEach([]config.Interface{nic}, false) == nil
		})
		err := f.detachOthers(c.Interfaces)
		for _, nic := range failed {
			err = errors.Join(err, f.attachEach([]config.Interface{nic}, false))
		}
		if err != nil {
			f.options.Logger.Warn("the firewall is in force, but not on every interface", "error", err)
		}
		return nil
	})
}

// Config returns the configuration in force, which until the first change is the last good one.
func (f *Firewall) Config() *config.Config { return f.policy.Load().config }

// Enforces reports whether the configuration in force has c's content.
func (f *Firewall) Enforces(c *config.Config) bool {
	return f.policy.Load().config.Sources.Digest() == c.Sources.Digest()
}

// AbandonTrial restores the last good firewall, if a daemon died in a trial and none runs now.
func AbandonTrial(options Options) error {
	if marks, _ := loadUnconfirmed(options.StateDir); !marks.Pending {
		return nil
	}
	f, err := Open(options)
	if errors.Is(err, ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	if err = f.unreadable; err == nil {
		err = f.Restore(f.policy.Load().config)
	}
	if err == nil {
		f.EndTrial()
	}
	return errors.Join(err, f.Close())
}
