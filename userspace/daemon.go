package userspace

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type (
	// Status says what runs, and in which mode.
	Status = report.Status
	// ReloadResult is the answer to a reload that was applied.
	ReloadResult = report.ReloadResult
)

// pollInterval is the pause before asking again for something that is not there yet.
const pollInterval = 20 * time.Millisecond

// Status asks the daemon what runs, and keeps asking for up to wait until there is
// a daemon and it is ready. An answer that is not ready is no error.
func (a Appliance) Status(ctx context.Context, wait time.Duration) (Status, error) {
	const answerTimeout = 10 * time.Second
	deadline := time.Now().Add(wait)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(answerTimeout))
	defer cancel()
	for {
		status, err := askDaemon(ctx, a, control.Daemon.Status)
		if status.Ready || !time.Now().Before(deadline) || ctx.Err() != nil {
			return status, err
		}
		time.Sleep(pollInterval)
	}
}

// Reload makes the daemon apply its configuration file, whole or not at all.
// An invalid file gives a ConfigError. It refuses a file that was rolled back, that would cut
// the caller's SSH session, or whose balancer would take the SSH server's port.
func (a Appliance) Reload(ctx context.Context) (ReloadResult, error) {
	return a.reload(ctx, report.ReloadRequest{Sessions: callerSessions()})
}

// ReloadForced is a Reload that refuses only an invalid file.
func (a Appliance) ReloadForced(ctx context.Context) (ReloadResult, error) {
	return a.reload(ctx, report.ReloadRequest{Force: true})
}

func (a Appliance) reload(ctx context.Context, request report.ReloadRequest) (ReloadResult, error) {
	return askDaemon(ctx, a, func(d control.Daemon) (ReloadResult, error) { return d.Reload(request) })
}

// ReloadUnconfirmed is a ReloadForced that the daemon rolls back unless Confirm follows
// within that time, which is at most a day.
func (a Appliance) ReloadUnconfirmed(ctx context.Context, within time.Duration) (ReloadResult, error) {
	return askDaemon(ctx, a, func(d control.Daemon) (ReloadResult, error) { return d.ReloadUnconfirmed(within) })
}

// Confirm keeps what ReloadUnconfirmed applied. It fails if nothing awaits it any more.
func (a Appliance) Confirm(ctx context.Context) error {
	_, err := askDaemon(ctx, a, func(d control.Daemon) (any, error) { return nil, d.Confirm() })
	return err
}

// askDaemon makes a call that only a running daemon can answer.
func askDaemon[Reply any](ctx context.Context, a Appliance, call func(control.Daemon) (Reply, error)) (reply Reply, err error) {
	if err := a.complete(); err != nil {
		return reply, err
	}
	reply, err = call(control.NewClient(ctx, a.RunDir))
	if errors.Is(err, control.ErrNoDaemon) {
		err = fmt.Errorf("%w; start it with `cutwater run`, or reach one that runs elsewhere with sudo or --run-dir", err)
	}
	return reply, err
}
