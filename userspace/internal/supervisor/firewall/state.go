package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	// lockPatience lets another command finish. A daemon never lets go.
	lockPatience = 2 * time.Second
	mendInterval = time.Second
)

// stateDir is what a Firewall knows of its state directory. The Firewall's mutex guards it.
type stateDir struct {
	lock  *os.File    // nil while the directory cannot have one
	marks unconfirmed // as last read, for when the file is lost
	// blank means that nothing was stored there, so only the kernel may know of earlier bans.
	blank bool

	trouble error  // why it is not held, or not written
	loss    string // what was lost from it and put back, since the last reload

	stopMending func()
}

// holdState takes the directory, in place of any that has been removed.
func (f *Firewall) holdState(patience time.Duration) error {
	lock, err := statefile.Lock(f.options.StateDir, patience)
	if err == nil {
		f.state.lock.Close()
		f.state.lock = lock
		return nil
	}
	return fmt.Errorf("state directory %s: %w (--state-dir chooses another)", f.options.StateDir, err)
}

// keepMending calls mend until stopMending, and once more then.
func (f *Firewall) keepMending() {
	ctx, cancel := context.WithCancel(context.Background())
	var mender sync.WaitGroup
	mender.Go(func() {
		for ticks := time.Tick(mendInterval); ctx.Err() == nil; f.mend() {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	f.state.stopMending = func() { cancel(); mender.Wait() }
}

// mend writes again what has gone from the state directory, or could not be written there.
func (f *Firewall) mend() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.policy.Load().compiled == nil {
		return // a command that applied nothing leaves the directory as it finds it
	}
	var err error
	removed := f.state.lock != nil && !statefile.Holds(f.state.lock)
	if removed || f.state.lock == nil {
		err = f.holdState(0)
	}
	if !errors.Is(err, ErrLocked) {
		if f.store.Mend() || removed && err == nil {
			f.noteLoss("files were removed from " + f.options.StateDir + ", and the bans and the configuration in force are written there again")
		}
		f.mendLastGood()
		err = cmp.Or(err, f.mendUnconfirmed(removed || f.state.trouble != nil), f.balancers.SaveDrains())
	}
	if err != nil && f.state.trouble == nil {
		f.options.Logger.Warn("the state directory cannot be used, and is tried again", "error", err)
	}
	f.state.trouble = err
}

func (f *Firewall) noteLoss(message string) {
	f.state.loss = message
	f.options.Logger.Warn(message, "code", "state_directory")
}

func (f *Firewall) mendLastGood() {
	if _, err := os.Stat(filepath.Join(f.options.StateDir, lastGoodName)); !f.starting && (err != nil || f.unsaved != nil) {
		f.storeLastGood(*cmp.Or(f.wayBack, &f.policy.Load().config.Sources))
	}
}

// mendUnconfirmed remembers the record, or puts back the one that it remembers.
func (f *Firewall) mendUnconfirmed(lost bool) error {
	stored, damaged := loadUnconfirmed(f.options.StateDir)
	if !lost || damaged != nil || stored.Version != 0 {
		f.state.marks = stored
		return nil
	}
	return amendUnconfirmed(f.options.StateDir, func(u *unconfirmed) {
		u.Digests = f.state.marks.Digests
		if f.wayBack != nil {
			u.add(f.policy.Load().config.Sources)
		}
	})
}

// recoverBans takes the bans of a pinned program whose state directory has gone, which the
// next step would lift in silence. The kernel knows neither their origins nor their reasons.
func (f *Firewall) recoverBans() error {
	if !f.state.blank {
		return nil
	}
	f.state.blank = false
	pinned, err := f.kernel.Bans()
	if errors.Is(err, loader.ErrOutdated) || err == nil && len(pinned) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var recovered []report.Ban
	now := time.Now()
	add := func(ban loader.Ban, scope report.Scope, origin string, expires time.Time) {
		if expires.Equal(loader.Forever) {
			expires = banset.Forever
		}
		record, err := bans.Normalize(report.Ban{
			Prefix: ban.Prefix, Scope: scope, Origin: origin, Reason: "recovered from the kernel", Expires: &expires,
			Automatic: scope == report.ScopeService,
		}, now)
		if err == nil && expires.After(now) {
			recovered = append(recovered, record)
		}
	}
	for _, ban := range pinned {
		add(ban, report.ScopeHost, report.OriginManual, ban.Host)
		add(ban, report.ScopeService, report.OriginLimit, ban.Service)
	}
	f.store.SetCapacity(max(f.policy.Load().config.Firewall.MaxBans, f.store.Len()+len(recovered)))
	batch, _, err := f.gather(report.EachBan(recovered...))
	if err != nil {
		return err
	}
	if _, err := f.store.Ban(batch); !tookEffect(err) {
		return err
	}
	f.noteLoss(fmt.Sprintf("%s was empty, so %d bans were recovered from the kernel, without their origins and reasons", f.options.StateDir, len(recovered)))
	return nil
}

// stateWarning is empty while all is well. The caller holds the mutex.
func (f *Firewall) stateWarning() string {
	if f.state.trouble != nil {
		return f.state.trouble.Error() + "; a restart would lose what has changed, and it is tried again"
	}
	return f.state.loss
}
