package firewall

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
)

// A kernel is the open datapath, and how far it is in step with the Firewall.
type kernel struct {
	*loader.Datapath
	policy    *policy // nil while it runs whatever was pinned
	enforcing bool    // its bans follow the store

	stopWatching func() // nil until the watcher runs
}

// Update implements bans.Kernel.
func (k *kernel) Update(effects []bans.Effect) error { return k.SetBans(kernelBans(effects)) }

// Replace implements bans.Kernel.
func (k *kernel) Replace(effects iter.Seq[[]bans.Effect], wanted func(netip.Prefix) bool) error {
	err := k.RetainBans(wanted)
	if errors.Is(err, loader.ErrOutdated) {
		var all []loader.Ban
		for some := range effects {
			all = append(all, kernelBans(some)...)
		}
		return k.ReplaceBans(all)
	} else if err != nil {
		return err
	}
	var full error // those that have a place are still brought up to date
	for some := range effects {
		if err := k.Update(some); errors.Is(err, loader.ErrBansFull) {
			full = err
		} else if err != nil {
			return err
		}
	}
	return full
}

func kernelBans(effects []bans.Effect) []loader.Ban {
	converted := make([]loader.Ban, len(effects))
	for i, effect := range effects {
		converted[i] = loader.Ban(effect)
	}
	return converted
}

// watch attaches again to interfaces that go and come back, until stopWatching.
func (k *kernel) watch(logger *slog.Logger) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		err := k.Watch(ctx, func(nic loader.Attachment, err error) {
			switch {
			case err != nil:
				logger.Error("an interface is not filtered", "interface", nic.Name, "error", err)
			case nic.Gone:
				logger.Warn("an interface has gone", "interface", nic.Name)
			default:
				logger.Info("filtering again", "interface", nic.Name, "mode", nic.Mode)
			}
		})
		if err != nil {
			logger.Error("interfaces that return are no longer attached again", "error", err)
		}
	})
	k.stopWatching = func() { cancel(); watcher.Wait() }
}

// runningDatapath returns nil if there is none, open or pinned. It takes the mutex
// only to adopt pins, so a change that is under way does not hold it up.
func (f *Firewall) runningDatapath() (*loader.Datapath, error) {
	if datapath := f.datapath.Load(); datapath != nil || !loader.Pinned(f.options.PinDir) {
		return datapath, nil
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	err := f.adoptPins()
	return f.datapath.Load(), err
}

// Mark has the kernel drop a source's new connections to a limit's ports until a
// time. A past time lifts the mark. With no kernel it does nothing.
func (f *Firewall) Mark(source netip.Addr, limit string, until time.Time) error {
	if datapath := f.datapath.Load(); datapath != nil {
		return datapath.Mark(source, limit, until)
	}
	return nil
}

// The callers of the methods below hold f.mutex.

// openKernel adopts what is pinned, or starts empty.
func (f *Firewall) openKernel() error {
	if f.kernel != nil {
		return nil
	}
	datapath, err := loader.Open(f.options.PinDir)
	if err == nil {
		f.kernel = &kernel{Datapath: datapath}
		f.datapath.Store(datapath)
	}
	return err
}

// adoptPins leaves f.kernel nil if it was, and nothing is pinned.
func (f *Firewall) adoptPins() error {
	if !loader.Pinned(f.options.PinDir) {
		return nil
	}
	return f.openKernel()
}

// enforceBans makes the kernel's bans follow the store from now on.
func (f *Firewall) enforceBans() error {
	if f.kernel == nil || f.kernel.enforcing {
		return nil
	}
	if err := f.recoverBans(); err != nil {
		return err
	}
	err := f.store.EnforceIn(f.kernel)
	f.kernel.enforcing = err == nil
	return err
}

// install gives the open kernel the bans, and then the policy. In that order no
// ban lapses, even if the maps have to be rebuilt.
func (f *Firewall) install(p *policy) error {
	// The pinned table may be too small until the policy has resized it.
	if err := f.enforceBans(); err != nil && !errors.Is(err, loader.ErrBansFull) {
		return err
	}
	if f.kernel.policy != p {
		compiled, err := p.lists()
		if err != nil {
			return err
		}
		wanted := p.forKernel(compiled)
		wanted.MaxBans = max(wanted.MaxBans, f.store.Len())
		err = f.balancers.Install(f.kernel, f.policy.Load().config.Balancers, p.config.Balancers, func(balancers []loader.Balancer) error {
			wanted.Balancers = balancers
			return f.kernel.Apply(wanted)
		})
		if err != nil {
			return err
		}
		f.kernel.policy = p
	}
	return f.enforceBans()
}

func (f *Firewall) releaseKernel() error {
	released := f.kernel
	if released == nil {
		return nil
	}
	f.balancers.Reset()
	f.kernel = nil
	f.datapath.Store(nil)
	if released.stopWatching != nil {
		released.stopWatching()
	}
	return errors.Join(f.store.EnforceIn(nil), released.Close())
}
