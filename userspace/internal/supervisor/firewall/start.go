package firewall

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/essential"
)

// A start that has filtered and does not serve yet leaves a mark among the pins, so that a service
// manager's next try knows that there is nothing to do. There the mark outlives `detach --all`, and
// ends with a reboot. It is a symbolic link whose text is a fingerprint, and whose time is the last try's.
const (
	startMarkName = "unfinished-start-v1"
	// A start that comes later than restartWindow after a failed one is taken for an operator's.
	restartWindow = time.Minute
)

// BeginStart puts the firewall of a start in force, on every interface that it can. If the kernel
// refuses c, or there is none because of the fault, it takes the last good configuration, and says why.
// Nothing replaces the last good configuration until FinishStart.
func (f *Firewall) BeginStart(c *config.Config, fault error) error {
	var lastGood *config.Config
	var unreadable error
	if dir := f.options.StateDir; dir != "" {
		lastGood, unreadable = loadLastGood(dir)
	}
	if lastGood != nil || unreadable != nil {
		f.mutex.Lock()
		f.starting = true
		f.mutex.Unlock()
	}
	if fault == nil {
		if fault = f.filterOnce(c, ""); fault == nil {
			return nil
		}
	}
	if lastGood == nil || len(lastGood.Interfaces) == 0 {
		return fault
	}
	if err := f.filterOnce(lastGood, fault.Error()); err != nil {
		f.options.Logger.Error("cannot apply the last good firewall", "error", err)
	} else if loader.Pinned(f.options.PinDir) {
		f.options.Logger.Warn("the file cannot be used, so the last good firewall is in force")
	}
	return fault
}

// filterOnce leaves the kernel alone if the start before this one failed in the same circumstances.
func (f *Firewall) filterOnce(c *config.Config, fault string) (err error) {
	if len(c.Steered()) > 0 {
		// A copy, since the daemon itself finds other programs' ports once it has its sockets.
		if c, err = config.Parse(c.Sources); err != nil {
			return err
		}
		f.spareOthers(c)
	}
	content := fingerprint(c.Sources.Digest(), fault)
	mark := content + " " + Surroundings(c)
	switch last := recentStartMark(f.options.PinDir); {
	case strings.HasPrefix(last, content) && !loader.Pinned(f.options.PinDir):
		f.options.Logger.Warn("nothing is filtered: `detach --all` holds until a start succeeds or the file changes")
	case last != mark:
		if err := f.applyWherePossible(c); err != nil {
			return err
		}
	}
	removeStartMark(f.options.PinDir)
	if len(c.Interfaces) > 0 {
		_ = os.Symlink(mark, filepath.Join(f.options.PinDir, startMarkName)) // without it the work is only repeated
	}
	return nil
}

func (f *Firewall) applyWherePossible(c *config.Config) error {
	if len(c.Interfaces) > 0 { // otherwise Apply logs
		defer f.logInterfaces(f.Interfaces())
	}
	return f.Restore(c)
}

// Stage makes Lists return c's, and leaves the kernel as BeginStart left it.
func (f *Firewall) Stage(c *config.Config) error {
	if f.policy.Load().config == c {
		return nil
	}
	defer f.keepLoss()()
	return f.configure(c, func(*policy) error { return nil })
}

// FinishStart is for a start that serves. It does what BeginStart passed over, and makes c the last
// good configuration.
func (f *Firewall) FinishStart(c *config.Config) error {
	f.mutex.Lock()
	enforced := f.kernel != nil && f.kernel.policy == f.policy.Load()
	f.mutex.Unlock()
	if !enforced {
		defer f.keepLoss()()
		if err := f.applyWherePossible(c); err != nil {
			return err
		}
	}
	removeStartMark(f.options.PinDir)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.starting = false
	f.adoptPolicy(f.policy.Load())
	return nil
}

// keepLoss returns what puts back the warning of lost state, which only a reload should end.
func (f *Firewall) keepLoss() func() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	loss := f.state.loss
	return func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.state.loss = cmp.Or(f.state.loss, loss)
	}
}

// StartIsUnfinished reports whether BeginStart has pinned a program that no daemon has served with.
func StartIsUnfinished(pinDir string) bool {
	_, err := os.Lstat(filepath.Join(pinDir, startMarkName))
	return err == nil && loader.Pinned(pinDir)
}

func recentStartMark(pinDir string) string {
	path := filepath.Join(pinDir, startMarkName)
	if info, err := os.Lstat(path); err != nil || time.Since(info.ModTime()) > restartWindow {
		return ""
	}
	mark, _ := os.Readlink(path)
	return mark
}

func removeStartMark(pinDir string) { _ = os.Remove(filepath.Join(pinDir, startMarkName)) }

// Surroundings is a fingerprint of all that c's program takes from the host: the interfaces that c
// names, and the addresses that its feeds must spare.
func Surroundings(c *config.Config) string {
	var names []string
	for _, nic := range c.Interfaces {
		names = append(names, nic.Name)
	}
	for _, rule := range c.Firewall.Rules {
		names = append(names, rule.Interfaces...)
	}
	// What cannot be listed gives another fingerprint, and so only costs work.
	devices, err := netlink.LinkList()
	named := map[int]string{}
	for _, device := range devices {
		for _, name := range append(device.Attrs().AltNames, device.Attrs().Name) {
			if slices.Contains(names, name) {
				named[device.Attrs().Index] = name
			}
		}
	}
	members := map[int]string{}
	for _, device := range devices {
		if _, bonded := device.Attrs().Slave.(*netlink.BondSlave); bonded && named[device.Attrs().MasterIndex] != "" {
			members[device.Attrs().Index] = named[device.Attrs().MasterIndex]
		}
	}
	var spared map[netip.Addr]string
	if len(c.Firewall.Feeds) > 0 {
		found, failure := essential.OfHost()
		spared, err = found, errors.Join(err, failure)
	}
	return fingerprint(named, members, spared, err)
}

// fingerprint relies on fmt, which prints a map in the order of its keys.
func fingerprint(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}
