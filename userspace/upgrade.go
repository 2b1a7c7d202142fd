package userspace

import (
	"context"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// UpgradeResult is the versions before and after an upgrade.
type UpgradeResult = report.UpgradeResult

// Upgrade switches the daemon to the binary that is now at the path it was started from, and returns
// once the new engine accepts. An invalid file gives a ConfigError.
func (a Appliance) Upgrade(ctx context.Context) (UpgradeResult, error) {
	return askDaemon(ctx, a, func(daemon control.Daemon) (UpgradeResult, error) {
		if err := daemon.BeginUpgrade(); err != nil {
			return UpgradeResult{}, err
		}
		result, err := daemon.UpgradeResult()
		if err != nil {
			err = fmt.Errorf("the upgrade did not finish: %w", err)
		}
		return result, err
	})
}
