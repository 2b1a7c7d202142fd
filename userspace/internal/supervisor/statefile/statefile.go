// Package statefile keeps private files in the state directory: one process at
// a time holds the directory, and a crash leaves each file whole.
package statefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// makeDir lets others pass through a new directory, to reach a subdirectory of their own, but not list it.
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
	return ReplaceBy(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// ReplaceBy is Replace for content that is too large to hold.
func ReplaceBy(path string, write func(io.Writer) error) error {
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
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
