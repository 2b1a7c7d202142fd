package userspace

import (
	"context"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Overview is one reading of all that `top` shows.
type Overview = report.Overview

// Overview asks the daemon for a reading, whose cost does not grow with the bans or the traffic.
func (a Appliance) Overview(ctx context.Context) (Overview, error) {
	return askDaemon(ctx, a, control.Daemon.Overview)
}
