package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// openSpool returns the folder in which the engine keeps large bodies, or nil if it is to use the
// system's temporary folders. The caller must close it.
func (s *supervisor) openSpool() *os.File {
	if s.options.Ephemeral || s.options.rehearsing {
		return nil
	}
	dir, err := makeSpool(s.options.StateDir)
	if err != nil {
		s.logger.Warn("cannot open the folder for large bodies, so they may go to /var/tmp", "error", err)
	}
	return dir
}

// makeSpool makes a folder that anyone may write, inside one that only we may enter. Whoever has its
// descriptor can use it, so an engine that drains keeps it when engine.user changes.
func makeSpool(stateDir string) (*os.File, error) {
	path := filepath.Join(stateDir, "spool", "bodies")
	for _, folder := range []string{filepath.Dir(path), path} {
		if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	if err := errors.Join(os.Chmod(filepath.Dir(path), 0o700), os.Chmod(path, 0o733|fs.ModeSticky)); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
}
