package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is the kernel's own limit on the links in one path.
const maxLinks = 40

// retrace resolves the path as the kernel does, and watches each directory before
// it looks inside, so that no change falls between the two. It watches the file
// too, since a write through a bind mount or a hard link passes its directory by.
func (f *File) retrace() (err error) {
	var trail []string
	visit := func(name string) {
		trail = append(trail, name)
		err = errors.Join(err, f.watcher.add(name))
	}
	here, ahead, links := "/", strings.Split(f.path, "/"), 0
	visit(here)
	for len(ahead) > 0 && links <= maxLinks {
		next := filepath.Join(here, ahead[0])
		ahead = ahead[1:]
		if target, notLink := os.Readlink(next); notLink == nil {
			trail, links = append(trail, next), links+1
			ahead = append(strings.Split(target, "/"), ahead...)
			if filepath.IsAbs(target) {
				here = "/"
			}
		} else if next != here {
			here = next
			visit(here)
		}
	}
	f.setTrail(trail)
	return err
}

// add watches a name, if it is there and we may read it. Its directory's watch
// tells when either becomes so.
func (w *Watcher) add(name string) error {
	switch err := w.inotify.Add(name); {
	case err == nil, errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrPermission):
		return nil
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("watch %s: no inotify watches are left; raise fs.inotify.max_user_watches", name)
	default:
		return fmt.Errorf("watch %s: %w", name, err)
	}
}

// setTrail ends the watches on the names that no file needs any more.
func (f *File) setTrail(trail []string) {
	w := f.watcher
	for _, name := range f.trail {
		delete(w.passing[name], f)
	}
	for _, name := range trail {
		if w.passing[name] == nil {
			w.passing[name] = fileSet{}
		}
		w.passing[name][f] = true
	}
	for _, name := range f.trail {
		if len(w.passing[name]) == 0 {
			delete(w.passing, name)
			_ = w.inotify.Remove(name) // fails if it never was watched, or went with its file
		}
	}
	f.trail = trail
}
