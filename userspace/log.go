package userspace

import (
	"log/slog"

	"github.com/cutwater/cutwater/userspace/internal/shared/logging"
)

// StartLog returns the logger to give to Run: it writes to standard error, and never waits for it.
// The format is text or json, and the level debug, info, warn or error; the engine gets the same.
// Call flush before exiting.
func StartLog(format, level string) (logger *slog.Logger, flush func(), err error) {
	settings := logging.Settings{Format: format, Level: level}
	if logger, err = logging.Start(settings, "process", "supervisor"); err != nil {
		return nil, nil, err
	}
	return logger, func() { logging.Flush(logger) }, settings.Bequeath()
}
