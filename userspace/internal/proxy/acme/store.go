package acme

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxFileSize = 1 << 20
	// staged ends the name of a file that is still being written.
	staged = ".new"
	// lockPatience keeps an engine that hangs from stopping its successor's orders.
	lockPatience = 30 * time.Second
)

// Folders say where keys, certificates and waits are kept. An empty path is a folder that is not there.
type Folders struct {
	// Home outlasts a reboot. Spare need not: it holds only what Home would not take.
	Home, Spare string
	// Name is what the operator calls Home, and Problem says why it cannot be used, if that is known.
	Name, Problem string
}

// files maps names in the folder to contents.
type files map[string][]byte

// A store remembers each file that is in use, so that a folder that fails or vanishes costs no order.
type store struct {
	logger  *slog.Logger
	warning atomic.Pointer[string] // nil while all is in Home; read without waiting for a disk

	mu      sync.Mutex
	folders Folders
	known   files
	unsaved map[string]bool // the names that Home lacks, each true once Spare has it
}

func newStore(folders Folders, logger *slog.Logger) *store {
	return &store{logger: logger, folders: folders, known: files{}, unsaved: map[string]bool{}}
}

func (s *store) use(folders Folders) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.folders = folders
}

// lock waits for the engine before this one to stop ordering and writing.
func (s *store) lock(ctx context.Context) (unlock func()) {
	s.mu.Lock()
	folder, err := os.Open(cmp.Or(s.folders.Spare, s.folders.Home))
	s.mu.Unlock()
	defer s.adoptSpare()
	if err != nil {
		return func() {} // nothing can be shared through it either
	}
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if !errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			break
		}
	}
	return func() { folder.Close() }
}

// adoptSpare takes over what an earlier engine could not save.
func (s *store) adoptSpare() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folders.Spare == "" {
		return
	}
	_ = fs.WalkDir(os.DirFS(s.folders.Spare), ".", func(name string, _ fs.DirEntry, _ error) error {
		if content, err := readFile(s.folders.Spare, name); err == nil && !strings.HasSuffix(name, staged) {
			s.known[name], s.unsaved[name] = content, true
		}
		return nil
	})
}

// read returns nil for a file that is not to be had, and an error only where another try may find it.
func (s *store) read(name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, newer := s.unsaved[name]; newer {
		return s.known[name], nil
	}
	for _, folder := range []string{s.folders.Spare, s.folders.Home} {
		switch content, err := readFile(folder, name); {
		case err == nil:
			s.known[name] = content
			return content, nil
		case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
			return nil, s.reword(err)
		}
	}
	return s.known[name], nil
}

func readFile(folder, name string) ([]byte, error) {
	if folder == "" {
		return nil, fs.ErrNotExist
	}
	file, err := os.Open(path.Join(folder, name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize))
}

// home is for reading what is not to be remembered. It is good until the next call of use.
func (s *store) home() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.folders.Home
}

// write replaces files of one folder. It cannot fail: what no disk takes is kept until one does.
func (s *store) write(batch files) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, content := range batch {
		s.known[name], s.unsaved[name] = content, false
	}
	if err := s.save(batch); err != nil {
		s.warn(err)
	}
}

// forget lets go of files that are no longer in use, so that an operator can delete them.
func (s *store) forget(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if _, unsaved := s.unsaved[name]; !unsaved {
			delete(s.known, name)
		}
	}
}

// mend writes whatever Home lacks.
func (s *store) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	batches := map[string]files{}
	for name, content := range s.known {
		if _, unsaved := s.unsaved[name]; !unsaved {
			if _, err := os.Lstat(path.Join(s.folders.Home, name)); err == nil && s.folders.Home != "" {
				continue
			}
			s.unsaved[name] = false
		}
		if batches[path.Dir(name)] == nil {
			batches[path.Dir(name)] = files{}
		}
		batches[path.Dir(name)][name] = content
	}
	problem := unix.Access(s.folders.Home, unix.W_OK)
	for _, batch := range batches {
		problem = cmp.Or(s.save(batch), problem)
	}
	if problem != nil {
		s.warn(problem)
	} else if s.warning.Swap(nil) != nil {
		s.logger.Info("the folder for ACME is written again", "folder", s.folders.Name)
	}
}

func (s *store) save(batch files) error {
	err := replaceFiles(s.folders.Home, batch)
	spared := true
	for name := range batch {
		spared = spared && s.unsaved[name]
		if err == nil {
			delete(s.unsaved, name)
			if s.folders.Spare != "" {
				os.Remove(path.Join(s.folders.Spare, name))
			}
		}
	}
	if err != nil && !spared && replaceFiles(s.folders.Spare, batch) == nil {
		for name := range batch {
			s.unsaved[name] = true
		}
	}
	return err
}

// replaceFiles renames no file until all are written, so that a full disk parts no certificate from its key.
func replaceFiles(folder string, batch files) error {
	if folder == "" {
		return fs.ErrNotExist
	}
	var parent string
	for name, content := range batch {
		name = path.Join(folder, name)
		parent = path.Dir(name)
		defer os.Remove(name + staged)
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return err
		}
		if err := writeAndSync(name+staged, content); err != nil {
			return err
		}
	}
	for name := range batch {
		if name = path.Join(folder, name); path.Base(name) == accountKeyName {
			// A key that could not be read may still be the only one to its account.
			_ = unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, name+".old", unix.RENAME_NOREPLACE)
		}
		if err := os.Rename(name+staged, name); err != nil {
			return err
		}
	}
	dir, err := os.Open(parent)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

func writeAndSync(name string, content []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Sync(), file.Close())
}

func (s *store) warn(cause error) {
	message := fmt.Sprintf("cannot write %s, so new certificates, keys and waits would not outlast a reboot; it is tried again: %s",
		s.folders.Name, cmp.Or(s.folders.Problem, s.reword(cause).Error()))
	if s.warning.Swap(&message) == nil {
		s.logger.Warn(message, "code", storageWarning)
	}
}

// reword names Home as the operator knows it, and not by the engine's descriptor.
func (s *store) reword(err error) error {
	if s.folders.Home == "" {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), s.folders.Home, s.folders.Name))
}
