package feeds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	copyVersion = 1
	copySuffix  = ".feed"
	maxCopy     = maxContent + 1<<20 // with its header
)

// A copyStore is the directory of last good copies. A copy is a line of JSON, then
// the document as it came. docs/guide/feeds.md describes it.
type copyStore struct {
	dir string // "": keep none

	// Each copy is held open, so that one that is removed can be put back
	// without a download, and without keeping its content in memory.
	mutex sync.Mutex
	held  map[string]*os.File // by feed name
}

type copyHeader struct {
	Version int `json:"version"`
	label
}

func copiesIn(stateDir string) *copyStore {
	s := &copyStore{held: map[string]*os.File{}}
	if stateDir != "" {
		s.dir = filepath.Join(stateDir, "feeds")
	}
	return s
}

func (s *copyStore) path(name string) string { return filepath.Join(s.dir, name+copySuffix) }

// load gives fs.ErrNotExist if the feed has no copy that suits it.
func (s *copyStore) load(settings config.Feed) (*document, error) {
	if s.dir == "" {
		return nil, fs.ErrNotExist
	}
	path := s.path(settings.Name)
	stored, err := readRegular(path, maxCopy)
	if err != nil {
		return nil, failureOf(path, err)
	}
	var header copyHeader
	first, content, _ := bytes.Cut(stored, []byte("\n"))
	switch err := json.Unmarshal(first, &header); {
	case header.Version > copyVersion:
		return nil, fmt.Errorf("%s has format %d, from a newer version of cutwater", path, header.Version)
	case err != nil || header.Version != copyVersion || header.Digest != digest(content):
		return nil, fmt.Errorf("%s is damaged", path)
	case !header.suits(settings):
		return nil, fs.ErrNotExist
	}
	s.hold(settings.Name)
	return &document{label: header.label, source: settings.Source, content: content}, nil
}

// save replaces a feed's copy. The caller has the feed's turn.
func (s *copyStore) save(name string, d *document) error {
	if s.dir == "" {
		return nil
	}
	header, err := json.Marshal(copyHeader{copyVersion, d.label})
	if err != nil {
		return err
	}
	return s.write(name, slices.Concat(header, []byte("\n"), d.content))
}

func (s *copyStore) write(name string, stored []byte) error {
	err := replaceFile(s.path(name), stored)
	if err == nil {
		s.hold(name)
	}
	return err
}

// replaceFile also makes the feeds' directory, and the state directory above it.
func replaceFile(path string, content []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(filepath.Dir(dir), 0o711); err != nil { // the engine passes through it
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return statefile.Replace(path, content)
}

func (s *copyStore) hold(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if file, err := os.Open(s.path(name)); err == nil {
		s.held[name].Close()
		s.held[name] = file
	}
}

// putBack writes a feed's copy again if it was removed. The caller has the feed's turn.
func (s *copyStore) putBack(name string) error {
	s.mutex.Lock()
	file := s.held[name]
	s.mutex.Unlock()
	if file == nil {
		return nil
	}
	if _, err := os.Stat(s.path(name)); err == nil {
		return nil
	}
	stored, err := io.ReadAll(io.NewSectionReader(file, 0, maxCopy))
	if err != nil {
		return err
	}
	return s.write(name, stored)
}

// holdOnly lets go of the copies of all other feeds.
func (s *copyStore) holdOnly(names []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for name, file := range s.held {
		if !slices.Contains(names, name) {
			file.Close()
			delete(s.held, name)
		}
	}
}

// keepOnly removes the copies of all other feeds, whole or half written.
func (s *copyStore) keepOnly(names []string) error {
	s.holdOnly(names)
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name, isCopy := strings.CutSuffix(strings.TrimSuffix(entry.Name(), ".new"), copySuffix)
		if isCopy && !slices.Contains(names, name) {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}
