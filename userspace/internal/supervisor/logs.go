package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// openAccessLog opens the log for the engine, which may not. The caller closes the file; it is nil if
// the log is off.
func openAccessLog(settings config.AccessLog) (*os.File, error) {
	if settings.Path == "" {
		return nil, nil
	}
	file, err := openLogFile(settings.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; create its directory", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: access_log: %w", settings.Position, err)
	}
	return file, nil
}

func openLogFile(path string) (*os.File, error) {
	if path == "-" {
		fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("standard output: %w", err)
		}
		return os.NewFile(uintptr(fd), "standard output"), nil
	}
	const flags = os.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, 0o640)
	if errors.Is(err, unix.ENXIO) {
		// A FIFO that nobody reads yet. Holding both ends lets lines wait in it for a reader.
		return os.OpenFile(path, os.O_RDWR|flags, 0)
	}
	return file, err
}
