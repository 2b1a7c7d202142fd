package watch

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

func TestAnEventConcernsOnlyTheFilesThatPassItsName(t *testing.T) {
	const count = 200
	dir, w := t.TempDir(), open(t, time.Hour)
	var files []*File
	for i := range count {
		files = append(files, follow(t, w, filepath.Join(dir, fmt.Sprint(i))))
	}
	concerned := func(name string) int {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		return len(w.passing[name])
	}
	if one, all := concerned(files[0].path), concerned(files[0].trail[0]); one != 1 || all != count {
		t.Errorf("a file's name concerns %d files, and the root %d", one, all)
	}
	for _, file := range files {
		file.Close()
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if len(w.passing)+len(w.files) > 0 {
		t.Errorf("%d names and %d files are left", len(w.passing), len(w.files))
	}
}
