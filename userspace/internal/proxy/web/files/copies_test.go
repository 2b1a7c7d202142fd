package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// withOldFiles runs a test on a clock that stands still, long after the files were written.
func withOldFiles(t *testing.T, texts map[string]string, test func(t *testing.T, folder *Folder, root string)) {
	defer func(calls chan struct{}) { processCalls = calls }(processCalls)
	root, later := t.TempDir(), time.Now().Add(time.Hour)
	for _, name := range slices.Sorted(maps.Keys(texts)) { // A sibling must not be older than its file.
		write(t, root, name, texts[name])
	}
	synctest.Test(t, func(t *testing.T) {
		processCalls = make(chan struct{}, maxCallsOfProcess)
		time.Sleep(time.Until(later))
		test(t, NewFolder(Options{Root: root}), root)
		time.Sleep(2 * copyLife)
	})
}

func write(t *testing.T, root, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, folder *Folder, path, want string) *File {
	t.Helper()
	file, err := folder.Open(asking(t.Context()), []byte(path))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if text, err := io.ReadAll(io.NewSectionReader(file, 0, file.info.Size())); string(text) != want {
		t.Fatalf("%s gives %.20q, %v; want %.20q", path, text, err, want)
	}
	return file
}

func TestACopyKeepsNothingOfItsCallersPath(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "one"}, func(t *testing.T, folder *Folder, _ string) {
		path := []byte("/a")
		first := must.Get(folder.Open(asking(t.Context()), path))
		if clear(path); wantText(t, folder, "/a", "one") != first {
			t.Error("the file was opened twice")
		}
	})
}

func TestACopyServesUntilItsFileOrSiblingChanges(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "one", "b": "two", "c": "plain", "c.gz": "packed"}, func(t *testing.T, folder *Folder, root string) {
		if first := wantText(t, folder, "/a", "one"); first != wantText(t, folder, "/a", "one") {
			t.Error("the file was opened twice")
		}
		if err := os.Rename(root+"/b", root+"/a"); err != nil {
			t.Fatal(err)
		}
		wantText(t, folder, "/a", "two")

		wantText(t, folder, "/c", "packed")
		if file, err := folder.Open(&message.Request{}, []byte("/c")); err != nil || string(file.content) != "plain" {
			t.Errorf("a client that accepts no coding gets %+v, %v", file, err)
		}
		write(t, root, "c.gz", "repacked")
		wantText(t, folder, "/c", "repacked")
		_ = os.Remove(root + "/c")
		if _, err := folder.Open(asking(t.Context()), []byte("/c")); !errors.Is(err, ErrMissing) {
			t.Errorf("a removed file gives %v", err)
		}
	})
}

// A batch is the context of connections whose input came together.
type batch struct {
	context.Context
	arrived time.Time
}

func (b batch) ArrivedBy() time.Time { return b.arrived }

func TestACheckServesOnlyTheRequestsThatArrivedBeforeIt(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "one"}, func(t *testing.T, folder *Folder, root string) {
		wantText(t, folder, "/a", "one")
		early := asking(batch{t.Context(), time.Now()})
		time.Sleep(time.Nanosecond)
		copied := wantText(t, folder, "/a", "one")
		write(t, root, "a", "other")
		if file, err := folder.Open(early, []byte("/a")); file != copied {
			t.Errorf("a request from before the check got a check of its own: %v", err)
		}
		if file, err := folder.Open(asking(batch{t.Context(), time.Now()}), []byte("/a")); err != nil || string(file.content) != "other" {
			t.Errorf("a request from after the change gets %+v, %v", file, err)
		}
	})
}

func TestANewSiblingShowsOnceTheCopyHasHadItsTime(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "plain"}, func(t *testing.T, folder *Folder, root string) {
		wantText(t, folder, "/a", "plain")
		write(t, root, "a.br", "packed")
		time.Sleep(copyLife + 1)
		wantText(t, folder, "/a", "packed")
	})
}

func TestAFreshFileIsNotCopied(t *testing.T) {
	root := t.TempDir()
	synctest.Test(t, func(t *testing.T) { // Its clock is long before the file's.
		write(t, root, "a", "one")
		if wantText(t, NewFolder(Options{Root: root}), "/a", "one").file == nil {
			t.Error("it was")
		}
	})
}

func TestCopiesAreBoundedInSizeAndInSum(t *testing.T) {
	text := strings.Repeat("x", maxCopySize)
	withOldFiles(t, map[string]string{"a": text, "large": text + "x"}, func(t *testing.T, folder *Folder, _ string) {
		if wantText(t, folder, "/large", text+"x").file == nil {
			t.Error("a large file was copied")
		}
		held := 0
		for i := range 2 * maxCopyMemory / maxCopySize {
			held += len(wantText(t, folder, fmt.Sprint(strings.Repeat("/", i+1), "a"), text).content)
		}
		if held < maxCopyMemory/2 || held > maxCopyMemory {
			t.Errorf("the copies hold %d bytes", held)
		}
	})
}

func TestAWholeAnswerHasTheUsualHeadAndLeavesConditionsAlone(t *testing.T) {
	withOldFiles(t, map[string]string{"a.css": "plain", "a.css.gz": "packed"}, func(t *testing.T, folder *Folder, _ string) {
		file, r := wantText(t, folder, "/a.css", "packed"), asking(t.Context())
		var whole, usual message.Response
		body, _ := file.AnswerWhole(r, &whole)
		file.Answer(r, &usual, func(io.Reader) {})
		if string(body) != "packed" || whole.Status != 200 || whole.Length != 6 || !reflect.DeepEqual(whole.Header.Fields, usual.Header.Fields) {
			t.Errorf("got %q with %+v, want %+v", body, whole, usual)
		}
		r.Header.Add("range", "bytes=1-2")
		if _, answered := file.AnswerWhole(r, &whole); answered {
			t.Error("a range got the whole file")
		}
	})
}
