package supervisor

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/certfiles"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/watch"
)

const (
	// secretsRetry is how often the files are read while any cannot be used or watched.
	secretsRetry = 10 * time.Second
	// secretsPoll is how often they are read otherwise, since inotify misses another machine's writes.
	secretsPoll = 5 * time.Minute
)

// A secretsWatch tells when any certificate, key, CA, password file or error page may have changed.
// The supervisor's changing lock guards its methods.
type secretsWatch struct {
	// changed holds a token while the files are due to be read.
	changed  chan struct{}
	warnings atomic.Pointer[[]report.Warning]

	release func() // ends the watches and their goroutines; nil if there are none
	blind   error  // why some file is not watched
	retry   *time.Timer
}

func newSecretsWatch() *secretsWatch {
	w := &secretsWatch{changed: make(chan struct{}, 1)}
	w.warnings.Store(new([]report.Warning))
	w.retry = time.AfterFunc(secretsRetry, w.notify)
	w.retry.Stop()
	return w
}

func (w *secretsWatch) notify() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// follow watches these files, which were good when they were just read, and no others.
func (w *secretsWatch) follow(files []config.File) {
	w.close()
	w.warnings.Store(new([]report.Warning))
	defer w.notify() // one may have changed since it was read, and the ACME folder is watched from then on
	if len(files) == 0 {
		return
	}
	var watcher *watch.Watcher
	if watcher, w.blind = watch.Open(); w.blind != nil {
		return
	}
	var forwarders sync.WaitGroup
	released := make(chan struct{})
	w.release = func() {
		close(released)
		forwarders.Wait()
		watcher.Close()
	}
	for _, named := range files {
		if file, err := watcher.Follow(named.Path); err != nil {
			w.blind = err
		} else {
			forwarders.Go(func() { w.forward(file, released) })
		}
	}
}

func (w *secretsWatch) forward(file *watch.File, released <-chan struct{}) {
	for {
		select {
		case <-file.Changed:
			w.notify()
		case <-released:
			return
		}
	}
}

func (w *secretsWatch) close() {
	w.retry.Stop()
	if w.release != nil {
		w.release()
	}
	w.release, w.blind = nil, nil
}

// refreshSecrets gives the engine each file that has changed and is good, and warns of the others.
func (s *supervisor) refreshSecrets() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.watchACMEFolder()
	current := s.current.Load()
	if len(current.config.Files()) == 0 {
		return
	}
	onDisk := current.config.PeekSecrets()
	groups, warnings := screenPairs(changedGroups(current.config, current.secrets, onDisk), current.config, onDisk)
	warnings = append(warnings, s.replaceSecrets(groups)...)
	if err := s.secrets.blind; err != nil {
		warnings = append(warnings, report.Warning{
			Code: "files_unwatched", Message: "changed certificates are noticed only every " + secretsRetry.String() + ": " + err.Error(),
		})
	}
	known := *s.secrets.warnings.Swap(&warnings)
	for _, warning := range warnings {
		if !slices.Contains(known, warning) {
			s.logger.Warn(warning.Message, "code", warning.Code)
		}
	}
	if len(warnings) > 0 {
		s.secrets.retry.Reset(secretsRetry)
	} else {
		s.secrets.retry.Reset(secretsPoll)
	}
}

// replaceSecrets puts groups of files in force: all at once or, failing that, by halves, until each
// bad group stands alone.
func (s *supervisor) replaceSecrets(groups [][]string) []report.Warning {
	if len(groups) == 0 {
		return nil
	}
	paths := slices.Concat(groups...)
	err := s.rereadSecrets(paths)
	if err == nil {
		s.logger.Info("changed files are in force", "files", strings.Join(paths, ","))
		return nil
	}
	if half := len(groups) / 2; half > 0 && !errors.Is(err, errEngineSilent) && !errors.Is(err, errEngineLost) {
		return append(s.replaceSecrets(groups[:half]), s.replaceSecrets(groups[half:])...)
	}
	return []report.Warning{rejection(paths, err)}
}

// screenPairs sets aside the groups that hold a bad pair. Left to replaceSecrets, each would cost
// checks of the whole configuration, and a lost folder can make thousands of them.
func screenPairs(groups [][]string, c *config.Config, onDisk config.Secrets) (passed [][]string, warnings []report.Warning) {
	byCertificate := map[string][]config.Certificate{}
	for _, pair := range certfiles.Pairs(c) {
		byCertificate[pair.Cert.Path] = append(byCertificate[pair.Cert.Path], pair)
	}
	for _, group := range groups {
		var pairs []config.Certificate
		for _, path := range group {
			pairs = append(pairs, byCertificate[path]...)
		}
		if err := onDisk.CheckPairs(pairs); err != nil {
			warnings = append(warnings, rejection(group, err))
		} else {
			passed = append(passed, group)
		}
	}
	return passed, warnings
}

func rejection(paths []string, cause error) report.Warning {
	return report.Warning{
		Code: "file_rejected", Message: "the old content of " + strings.Join(paths, " and ") + " stays in force: " + cause.Error(),
	}
}

func (s *supervisor) rereadSecrets(paths []string) (err error) {
	next := *s.current.Load()
	if next.secrets, err = next.config.RereadSecrets(next.secrets, paths); err != nil {
		return err
	}
	if err := s.configure(s.engine.Load(), &next); err != nil {
		return err
	}
	s.current.Store(&next)
	return nil
}

// changedGroups lists the files that differ from those in force. A certificate and its key can only
// change together, so they share a group, with any other pair that uses either.
func changedGroups(c *config.Config, inForce, onDisk config.Secrets) (groups [][]string) {
	partners := map[string][]string{}
	for _, pair := range certfiles.Pairs(c) {
		partners[pair.Cert.Path] = append(partners[pair.Cert.Path], pair.Key.Path)
		partners[pair.Key.Path] = append(partners[pair.Key.Path], pair.Cert.Path)
	}
	grouped := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(inForce)) {
		if content, read := onDisk[path]; grouped[path] || read && bytes.Equal(content, inForce[path]) {
			continue
		}
		var group []string
		for queue := []string{path}; len(queue) > 0; queue = queue[1:] {
			if member := queue[0]; !grouped[member] {
				grouped[member] = true
				group, queue = append(group, member), append(queue, partners[member]...)
			}
		}
		groups = append(groups, group)
	}
	return groups
}
