package statefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// ErrLocked means that another process holds the directory.
	ErrLocked = errors.New("another cutwater process is using it")
	// ErrUnwritable means that the directory has no lock file, and cannot be given one. So nobody holds it.
	ErrUnwritable = errors.New("it cannot be written")
)

// Lock creates the directory if need be and holds it until the returned file is
// closed, waiting up to patience for another holder. A read-only one can be held too.
func Lock(dir string, patience time.Duration) (*os.File, error) {
	file, err := openLock(dir)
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

func openLock(dir string) (*os.File, error) {
	path := filepath.Join(dir, "lock")
	refusal := makeDir(dir)
	if refusal == nil {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600) // NFS locks only what is open for writing
		if refusal = err; err == nil {
			return file, nil
		}
	}
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", ErrUnwritable, refusal)
	}
	return file, err
}

// Holds reports whether a file from Lock, which may be nil, is still in its directory.
func Holds(lock *os.File) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	present, err := os.Stat(lock.Name())
	return err == nil && os.SameFile(held, present)
}
