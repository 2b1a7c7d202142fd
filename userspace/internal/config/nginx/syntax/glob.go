package syntax

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const wildcards = "*?["

// expand lists the files that an include names, as glob(3) does for nginx: sorted, and with hidden
// names only where the pattern spells the dot out. A pattern may match nothing; a plain name is
// returned whether it exists or not.
func expand(prefix, pattern string) ([]string, error) {
	if filepath.IsAbs(pattern) {
		prefix = "/"
	}
	if !strings.ContainsAny(pattern, wildcards) {
		return []string{filepath.Join(prefix, pattern)}, nil
	}
	paths := []string{prefix}
	for part := range strings.SplitSeq(pattern, "/") {
		var found []string
		for _, folder := range paths {
			more, err := matches(folder, part)
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
			if len(found) > maxFiles {
				return nil, fmt.Errorf("it matches more than %d files", maxFiles)
			}
		}
		paths = found
	}
	slices.Sort(paths)
	return paths, nil
}

// matches lists the entries of folder that one part of a pattern names. A folder that we may not
// read is an error: nginx, which starts as root, would find its files, and they may hold guards.
func matches(folder, part string) ([]string, error) {
	if !strings.ContainsAny(part, wildcards) {
		path := filepath.Join(folder, part)
		if _, err := os.Lstat(path); err != nil {
			return nil, onlyDenied(err)
		}
		return []string{path}, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, onlyDenied(err)
	}
	part = strings.ReplaceAll(part, "[!", "[^")
	var paths []string
	for _, entry := range entries {
		hidden := entry.Name()[0] == '.' && part[0] != '.'
		matched, _ := filepath.Match(part, entry.Name()) // a malformed pattern matches nothing
		if matched && !hidden {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, nil
}

func onlyDenied(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
