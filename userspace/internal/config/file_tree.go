package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// fileTree is where included files come from. Its paths are absolute.
type fileTree interface {
	names(dir string) ([]string, error)
	// read fails with syscall.EISDIR for a directory.
	read(path string) ([]byte, error)
}

// diskTree reads each file once, and keeps its text for Sources.
type diskTree map[string][]byte

func (diskTree) names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (t diskTree) read(path string) ([]byte, error) {
	if text, found := t[path]; found {
		return text, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil, errors.New("it is not a regular file") // opening a pipe would block
	}
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	t[path] = append([]byte(nil), text...) // nil if empty, as it comes back from gob
	return text, nil
}

// storedTree is what a diskTree kept.
type storedTree struct {
	files       map[string][]byte
	directories map[string][]string
}

func newStoredTree(files map[string][]byte) storedTree {
	t := storedTree{files, map[string][]string{}}
	for path := range files {
		for known := false; !known && filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
			dir := filepath.Dir(path)
			_, known = t.directories[dir]
			t.directories[dir] = append(t.directories[dir], filepath.Base(path))
		}
	}
	return t
}

func (t storedTree) names(dir string) ([]string, error) { return t.directories[dir], nil }

func (t storedTree) read(path string) ([]byte, error) {
	if text, found := t.files[path]; found {
		return text, nil
	}
	if _, found := t.directories[path]; found {
		return nil, syscall.EISDIR
	}
	return nil, errors.New("the stored configuration lacks this file's text")
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// glob returns the sorted paths that pattern names, from dir. Unlike
// filepath.Glob it takes dir literally, and it reports a directory that it
// cannot list, whose sites would otherwise vanish in silence.
func glob(tree fileTree, dir, pattern string) ([]string, error) {
	if filepath.IsAbs(pattern) {
		dir = "/"
	}
	segments := strings.Split(filepath.Clean(pattern), "/")
	for len(segments) > 0 && !hasWildcard(segments[0]) {
		dir, segments = filepath.Join(dir, segments[0]), segments[1:]
	}
	paths := []string{dir}
	for _, segment := range segments {
		if _, err := filepath.Match(segment, ""); err != nil {
			return nil, fmt.Errorf("%s is not a pattern; check its square brackets", quote(pattern))
		}
		var matches []string
		for _, parent := range paths {
			names, err := tree.names(parent)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
				return nil, fmt.Errorf("cannot list the files: %w", err)
			}
			for _, name := range names {
				if matchesAsInAShell(segment, name) {
					matches = append(matches, filepath.Join(parent, name))
				}
			}
		}
		paths = matches
	}
	slices.Sort(paths)
	return paths, nil
}

// matchesAsInAShell lets no wildcard match a leading dot, which editors give their lock files.
func matchesAsInAShell(segment, name string) bool {
	matched, _ := filepath.Match(segment, name)
	return matched && (name[0] != '.' || segment[0] == '.')
}
