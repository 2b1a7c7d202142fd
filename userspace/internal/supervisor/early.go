package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

const (
	// earlyPatience is the longest that FilterEarly takes to see that it is no longer needed.
	earlyPatience = time.Second
	// earlyStepLimit is how long a start waits for it to let go of the state directory.
	earlyStepLimit = 30 * time.Second
)

// FilterEarly does the part of a start that needs no network: it applies the firewall, and again as
// interfaces and addresses appear. It returns once a daemon serves, the pins are removed or ctx ends,
// and at once if a program is pinned already. Between its steps it holds no lock, so commands work.
func FilterEarly(ctx context.Context, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := make(chan struct{}, 1)
	if err := loader.NotifyOfLinks(ctx, changed); err != nil {
		options.Logger.Warn("interfaces that appear are noticed only every "+earlyPatience.String(), "error", err)
	}
	early := earlyFilter{options: options}
	var err error
	needed := !loader.Pinned(options.PinDir)
	if needed {
		err = early.apply()
	}
	// The network waits for this, whatever the outcome.
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		options.Logger.Warn("cannot notify systemd", "error", err)
	}
	if errors.Is(err, firewall.ErrLocked) {
		return nil // a daemon runs
	} else if !needed || !firewall.StartIsUnfinished(options.PinDir) {
		return err
	}
	for {
		if err != nil && !errors.Is(err, firewall.ErrLocked) {
			options.Logger.Error("the file's firewall is not in force", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(earlyPatience):
		}
		if !firewall.StartIsUnfinished(options.PinDir) {
			return nil
		}
		if err = nil; early.isStale() {
			err = early.apply()
		}
	}
}

// An earlyFilter remembers for which surroundings it last applied a configuration.
type earlyFilter struct {
	options      Options
	config       *config.Config
	surroundings string
}

func (e *earlyFilter) isStale() bool {
	return e.config != nil && e.surroundings != firewall.Surroundings(e.config)
}

func (e *earlyFilter) apply() error {
	abandonUnconfirmed(e.options)
	chosen, _, fault := choose(e.options)
	wall, err := firewall.Open(firewall.Options{StateDir: e.options.StateDir, PinDir: e.options.PinDir, Logger: e.options.Logger})
	if errors.Is(err, firewall.ErrLocked) {
		return err
	} else if err != nil {
		e.remember(chosen)
		filterWithoutState(e.options, chosen, err)
		return err
	}
	// Beforehand, so that an interface that appears meanwhile is not missed.
	if fault == nil {
		e.remember(chosen)
	} else {
		e.remember(wall.Config())
	}
	return errors.Join(wall.BeginStart(chosen, fault), wall.Close())
}

func (e *earlyFilter) remember(c *config.Config) {
	if c != nil {
		e.config, e.surroundings = c, firewall.Surroundings(c)
	}
}
