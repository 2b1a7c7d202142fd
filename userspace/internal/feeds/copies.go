package feeds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/statefile"
)

const (
	copyVersion = 1
	copySuffix  = ".feed"
	maxCopy     = maxContent + 1<<20 // with its header
)

// A copyStore is the directory of last good copies, or "" to keep none. A copy is
// a line of JSON, then the document as it came. docs/feeds.md describes it.
type copyStore string

type copyHeader struct {
	Version int `json:"version"`
	// Source is a digest, since a URL may hold a secret.
	Source string `json:"source_sha256"`
	label
}

func copiesIn(stateDir string) copyStore {
	if stateDir == "" {
		return ""
	}
	return copyStore(filepath.Join(stateDir, "feeds"))
}

func (s copyStore) path(name string) string { return filepath.Join(string(s), name+copySuffix) }

// load gives fs.ErrNotExist if the feed has no copy from its present source.
func (s copyStore) load(settings config.Feed) (*document, error) {
	if s == "" {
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
	case header.Source != digest([]byte(settings.Source)):
		return nil, fs.ErrNotExist
	}
	return &document{header.label, settings.Source, content}, nil
}

// save replaces a feed's copy. The caller has the feed's turn.
func (s copyStore) save(name string, d *document) error {
	if s == "" {
		return nil
	}
	header, err := json.Marshal(copyHeader{copyVersion, digest([]byte(d.source)), d.label})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return statefile.Replace(s.path(name), slices.Concat(header, []byte("\n"), d.content))
}

// keepOnly removes the copies of all other feeds, whole or half written.
func (s copyStore) keepOnly(names []string) error {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name, isCopy := strings.CutSuffix(strings.TrimSuffix(entry.Name(), ".new"), copySuffix)
		if isCopy && !slices.Contains(names, name) {
			err = errors.Join(err, os.Remove(filepath.Join(string(s), entry.Name())))
		}
	}
	return err
}
