// Package statefile keeps private files in the state directory: one process at
// a time holds the directory, and a crash leaves each file whole.
package statefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds the directory.
var ErrLocked = errors.New("another cutwater process is using it")

// Lock creates the directory if need be and holds it until the returned file is
// closed, waiting up to patience for another holder. Others may pass through a
// new directory, to reach a subdirectory of their own, but not list it.
func Lock(dir string, patience time.Duration) (*os.File, error) {
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		switch err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return file, nil
		case !errors.Is(err, unix.EWOULDBLOCK):
			file.Close()
			return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
		case time.Now().After(deadline):
			file.Close()
			return nil, ErrLocked
		}
	}
}

func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o711), syncDir(filepath.Dir(filepath.Clean(dir)))) // whatever the umask
}

// Replace gives the file this content, in one step that survives a power cut.
// Only the directory's holder may call it, once at a time for each path: the
// temporary name is fixed, so that crashes do not litter.
func Replace(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Sync()
	}
	file.Close()
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
