package userspace

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"os"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

type (
	// Ban is one origin's ban on one prefix.
	Ban = report.Ban
	// Bans lists the bans in force, by prefix and then origin.
	Bans = report.Bans
	// BanResult counts the bans that were made, and notes those that have no effect.
	BanResult = report.BanResult
	// UnbanRequest asks to lift the bans on exactly one prefix, or all bans.
	UnbanRequest = report.UnbanRequest
	// UnbanResult counts the bans that were lifted, and names those that still cover the prefix.
	UnbanResult = report.UnbanResult
	// Flow is a connection to ask about. Its destination defaults to the first listener.
	Flow = report.Flow
	// Why is the verdict that a Flow would get, and what lies behind it.
	Why = report.Why
	// Stats holds the counters of the XDP program and of the engine.
	Stats = report.Stats
	// Loss counts the automatic bans, or the marks, that were asked for and not made.
	Loss = report.Loss
	// Interface is a NIC that the XDP program filters, or should.
	Interface = report.Interface
)

// CheckBan says what, if anything, is malformed in a ban.
func CheckBan(ban Ban) error {
	_, err := bans.Normalize(ban, time.Now())
	return err
}

// Ban records and enforces all of the bans or none. Unless forced, it refuses to
// cover the host's own addresses, its gateways, or the caller's SSH peer. An error among the bans
// is returned, and nothing is banned. They may be ranged over more than once, and not to their end.
func (a Appliance) Ban(ctx context.Context, wanted iter.Seq2[Ban, error], force bool) (BanResult, error) {
	request := report.BanRequest{Bans: wanted, Force: force}
	for _, session := range callerSessions() {
		request.Protected = append(request.Protected, session.Client.Addr())
	}
	online := func(daemon control.Firewall) (BanResult, error) { return daemon.Ban(request) }
	offline := func(f *firewall.Firewall) (BanResult, error) {
		result, err := f.Ban(request)
		if len(f.Interfaces()) == 0 {
			result.Notes = append(result.Notes, "nothing enforces bans until `cutwater run` or `cutwater attach` uses "+a.StateDir)
		}
		return result, err
	}
	return askEither(ctx, a, online, func() (BanResult, error) { return withFirewall(a, offline) })
}

// Unban lifts bans. Lifting none is no error.
func (a Appliance) Unban(ctx context.Context, request UnbanRequest) (UnbanResult, error) {
	return askFirewall(ctx, a, func(f control.Firewall) (UnbanResult, error) { return f.Unban(request) })
}

// Bans lists the bans in force.
func (a Appliance) Bans(ctx context.Context) (Bans, error) {
	return askFirewall(ctx, a, control.Firewall.Bans)
}

// Why gives the verdict that a new connection would get, and changes no counter.
func (a Appliance) Why(ctx context.Context, flow Flow) (Why, error) {
	return askFirewall(ctx, a, func(f control.Firewall) (Why, error) { return f.Why(flow) })
}

// Stats reads the counters.
func (a Appliance) Stats(ctx context.Context) (Stats, error) {
	return askFirewall(ctx, a, control.Firewall.Stats)
}

// Attach adds the XDP program to a NIC, until the next reload or start. It filters
// by the last good configuration or, if no daemon runs and file is not empty, by that file.
func (a Appliance) Attach(ctx context.Context, nic, file string) (Interface, error) {
	if file == "" {
		return askFirewall(ctx, a, func(f control.Firewall) (Interface, error) { return f.Attach(nic) })
	}
	loaded, err := config.Load(file, config.Options{})
	if err != nil {
		return Interface{}, err
	}
	refuse := func(daemon control.Firewall) (Interface, error) {
		if _, err := daemon.Stats(); err != nil {
			return Interface{}, err
		}
		return Interface{}, errors.New("a daemon runs, and filters by its own file; leave out -c, or edit that file and reload")
	}
	return askEither(ctx, a, refuse, func() (Interface, error) {
		return withFirewall(a, func(f *firewall.Firewall) (Interface, error) { return f.AttachWith(loaded, nic) })
	})
}

// Detach removes the XDP program from a NIC, until the next reload or start.
func (a Appliance) Detach(ctx context.Context, nic string) error {
	_, err := askFirewall(ctx, a, func(f control.Firewall) (any, error) { return nil, f.Detach(nic) })
	return err
}

// DetachAll removes every link and pin, even if the state directory is unusable.
func (a Appliance) DetachAll(ctx context.Context) error {
	_, err := askEither(ctx, a,
		func(daemon control.Firewall) (any, error) { return nil, daemon.DetachAll() },
		func() (any, error) { return nil, firewall.DetachAll(a.PinDir) })
	return err
}

// askFirewall makes a call through the daemon or, if none runs, on the pins and the journal.
func askFirewall[Reply any](ctx context.Context, a Appliance, call func(control.Firewall) (Reply, error)) (Reply, error) {
	return askEither(ctx, a, call, func() (Reply, error) {
		return withFirewall(a, func(f *firewall.Firewall) (Reply, error) { return call(f) })
	})
}

// askEither calls online on the daemon, or offline if none runs. While another
// command or a starting daemon holds the state, it tries both again.
func askEither[Reply any](ctx context.Context, a Appliance, online func(control.Firewall) (Reply, error), offline func() (Reply, error)) (Reply, error) {
	const patience = 10 * time.Second
	for start := time.Now(); ; time.Sleep(pollInterval) {
		reply, err := askDaemon(ctx, a, func(daemon control.Daemon) (Reply, error) { return online(daemon) })
		if !errors.Is(err, control.ErrNoDaemon) {
			return reply, err
		}
		reply, err = offline()
		if !errors.Is(err, firewall.ErrLocked) || time.Since(start) > patience {
			return reply, err
		}
	}
}

// withFirewall opens the firewall in this process for the length of one call.
func withFirewall[Reply any](a Appliance, call func(*firewall.Firewall) (Reply, error)) (reply Reply, err error) {
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	opened, err := firewall.Open(firewall.Options{StateDir: a.StateDir, PinDir: a.PinDir, Logger: warnings})
	if err != nil {
		return reply, err
	}
	reply, err = call(opened)
	return reply, errors.Join(err, opened.Close())
}
