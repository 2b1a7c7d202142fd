// Package watch tells when the file that a path leads to may have changed: by a
// write in place, a rename, a swapped symbolic link, or deletion and re-creation
// of the file or of any directory above it.
package watch

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settle is the quiet after which a writer is taken to have finished.
	settle = 100 * time.Millisecond
	// longestWait keeps a file that is never quiet from never being reported.
	longestWait = 10 * time.Second
)

// Watcher follows any number of paths with one inotify instance. Its methods
// may be called from any goroutine.
type Watcher struct {
	inotify  *fsnotify.Watcher
	settle   time.Duration
	routines sync.WaitGroup

	mutex sync.Mutex // guards what follows, and the files' fields
	files fileSet
	// passing holds the files that have each name in their trail, so that an event costs nothing for the others.
	passing map[string]fileSet
}

type fileSet map[*File]bool

// File is one path being followed.
type File struct {
	// Changed gets a value once changes have settled. Unread values merge into one.
	Changed <-chan struct{}

	watcher  *Watcher
	path     string
	changed  chan struct{}
	trail    []string    // every name on the way to the file, free of links
	timer    *time.Timer // runs while changes settle
	deadline time.Time   // when the changes are reported, settled or not; zero if there are none
}

// Open starts a watcher, which the caller closes.
func Open() (*Watcher, error) {
	inotify, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	w := &Watcher{inotify: inotify, settle: settle, files: fileSet{}, passing: map[string]fileSet{}}
	w.routines.Go(func() {
		for event := range inotify.Events {
			w.notice(event)
		}
	})
	w.routines.Go(func() {
		// Not in the loop above: fsnotify may report an error while it holds the lock that notice needs.
		for range inotify.Errors {
			w.routines.Go(w.noticeLoss)
		}
	})
	return w, nil
}

// Close stops following every file.
func (w *Watcher) Close() {
	w.inotify.Close()
	w.routines.Wait()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for file := range w.files {
		file.timer.Stop()
	}
	clear(w.files)
	clear(w.passing)
}

// Follow reports changes from now on. The path is absolute, and need not exist yet.
func (w *Watcher) Follow(path string) (*File, error) {
	if !filepath.IsAbs(path) {
		return nil, errors.New(path + " is not an absolute path")
	}
	changed := make(chan struct{}, 1)
	file := &File{Changed: changed, watcher: w, path: path, changed: changed}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	file.timer = time.AfterFunc(longestWait, file.report)
	file.timer.Stop()
	w.files[file] = true
	if err := file.retrace(); err != nil {
		file.forget()
		return nil, err
	}
	return file, nil
}

// Close stops following the file.
func (f *File) Close() {
	f.watcher.mutex.Lock()
	defer f.watcher.mutex.Unlock()
	f.forget()
}

func (f *File) forget() {
	f.timer.Stop()
	delete(f.watcher.files, f)
	f.setTrail(nil)
}

func (w *Watcher) notice(event fsnotify.Event) {
	name := filepath.Clean(event.Name)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, file := range slices.Collect(maps.Keys(w.passing[name])) { // a copy, since retrace edits the set
		if event.Op != fsnotify.Write {
			_ = file.retrace() // report tries again
		}
		file.postpone()
	}
}

// noticeLoss answers an overflow of the kernel's queue, in which anything may have happened.
func (w *Watcher) noticeLoss() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for file := range w.files {
		file.postpone()
	}
}

func (f *File) postpone() {
	if f.deadline.IsZero() {
		f.deadline = time.Now().Add(longestWait)
	}
	f.timer.Reset(min(f.watcher.settle, time.Until(f.deadline)))
}

func (f *File) report() {
	f.watcher.mutex.Lock()
	defer f.watcher.mutex.Unlock()
	if !f.watcher.files[f] {
		return
	}
	f.deadline = time.Time{}
	_ = f.retrace() // what can still be watched is, and the next change tries the rest again
	select {
	case f.changed <- struct{}{}:
	default:
	}
}
