package supervisor

import (
	"cmp"
	"errors"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

// start returns a supervisor whose engine accepts. The firewall comes first, and stays if the rest fails.
func start(options Options) (*supervisor, error) {
	if h, err := receiveHandover(handoverVariable); err != nil {
		return nil, err
	} else if h != nil {
		return takeOver(options, h)
	}
	binary := startedFrom()
	server, unclaimed := control.Listen(options.RunDir)
	if _, bySystem := errors.AsType[syscall.Errno](unclaimed); unclaimed != nil && !bySystem {
		return nil, unclaimed // another daemon runs, and the firewall is its own
	}
	s, err := filterAndServe(options, unclaimed)
	if err != nil {
		if server != nil {
			server.Close()
		}
		return nil, err
	}
	s.binary, s.control = binary, server
	return s, nil
}

// filterAndServe only filters if there is an obstacle to serving.
func filterAndServe(options Options, obstacle error) (*supervisor, error) {
	abandonUnconfirmed(options)
	chosen, past, fault := choose(options)
	s, err := openAfterEarly(options)
	if err != nil {
		filterWithoutState(options, chosen, err)
		return nil, cmp.Or(fault, obstacle, err)
	}
	if !options.Ephemeral {
		fault = s.BeginStart(chosen, fault)
	}
	if err = cmp.Or(fault, obstacle); err == nil {
		first := prepare(chosen, nil)
		first.rollback, first.starting = past, !options.Ephemeral
		err = s.deploy(first, excuses{everything: first.starting})
	}
	if err != nil {
		s.stop()
		s.Close()
		return nil, err
	}
	return s, nil
}

// openAfterEarly waits for FilterEarly, which is busiest just as the network comes up.
func openAfterEarly(options Options) (*supervisor, error) {
	for deadline := time.Now().Add(earlyStepLimit); ; {
		s, err := open(options) // it waits a little itself
		if !errors.Is(err, firewall.ErrLocked) || !firewall.StartIsUnfinished(options.PinDir) || time.Now().After(deadline) {
			return s, err
		}
	}
}

// choose reads what a start deploys: the file, unless its content was never confirmed.
func choose(options Options) (*config.Config, *rollback, error) {
	loaded, err := options.Load()
	if err != nil {
		return nil, nil, err
	}
	confirmed, reason, err := substitute(options, loaded)
	if err != nil {
		return nil, nil, err
	} else if confirmed == nil {
		return loaded, nil, nil
	}
	options.Logger.Warn(reason + ", so the last confirmed configuration is used")
	return confirmed, &rollback{time.Now(), reason}, nil
}

// filterWithoutState is for a state directory that cannot be opened. It leaves a pinned program alone,
// since that one has the bans.
func filterWithoutState(options Options, c *config.Config, cause error) {
	if c == nil || options.Ephemeral || errors.Is(cause, firewall.ErrLocked) || loader.Pinned(options.PinDir) {
		return
	}
	wall, err := firewall.Open(firewall.Options{PinDir: options.PinDir, Logger: options.Logger})
	if err == nil {
		err = errors.Join(wall.BeginStart(c, nil), wall.Close())
	}
	if err != nil {
		options.Logger.Error("cannot apply the firewall", "error", err)
	}
}
