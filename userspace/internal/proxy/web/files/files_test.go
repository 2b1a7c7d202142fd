package files

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// asking is a request that accepts every coding.
func asking(ctx context.Context) *message.Request {
	r := &message.Request{Method: "GET", Peer: &message.Peer{Context: ctx}}
	r.Header.Add("Accept-Encoding", "*")
	return r
}

// trap returns a folder in which every file that may be served says "public".
func trap(t testing.TB) *Folder {
	base := t.TempDir()
	root := filepath.Join(base, "root")
	err := os.MkdirAll(root+"/d", 0o700)
	for name, text := range map[string]string{"root/a": "public", "root/d/a": "public", "root/.a": "secret", "root/d/.a": "secret", "a": "secret"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(base, name), []byte(text), 0o600))
	}
	if err := errors.Join(err, os.Symlink("..", root+"/up"), os.Symlink("..", root+"/d/up"), os.Symlink("../a", root+"/a.gz")); err != nil {
		t.Fatal(err)
	}
	return NewFolder(Options{Root: root, Index: []Index{{Name: "a"}}})
}

func checkContained(t interface{ Fatalf(string, ...any) }, folder *Folder, path string) {
	file, err := folder.Open(asking(context.Background()), []byte(path))
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrNeedsSlash) {
		return
	}
	if err != nil {
		t.Fatalf("%q: %v", path, err)
	}
	defer file.Close()
	if text, err := io.ReadAll(io.NewSectionReader(file, 0, file.info.Size())); string(text) != "public" {
		t.Fatalf("%q gives %q, %v", path, text, err)
	}
}

func TestNoPathReachesAHiddenOrOutsideFile(t *testing.T) {
	folder := trap(t)
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "d", "up", ".a", "a.gz", "..", "", "\x00"}), 0, 4)
	rapid.Check(t, func(t *rapid.T) { checkContained(t, folder, "/"+strings.Join(segments.Draw(t, "segments"), "/")) })
}

func FuzzOpen(f *testing.F) {
	folder := trap(f)
	for _, path := range []string{"/a", "/d/", "/up/a", "/d/up/.a", "/../a"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) { checkContained(t, folder, path) })
}

func TestAStuckFolderHoldsUpOnlyItsOwnRequests(t *testing.T) {
	// The gates must belong to the bubble, for time to pass while they are waited on.
	defer func(calls chan struct{}) { processCalls = calls }(processCalls)
	synctest.Test(t, func(t *testing.T) {
		processCalls = make(chan struct{}, maxCallsOfProcess)
		stuck, other := trap(t), trap(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		opened, err := stuck.Open(asking(ctx), []byte("/a"))
		if err != nil {
			t.Fatal(err)
		}
		defer opened.Close()
		for range maxCallsOfFolder {
			_ = stuck.disk.enter(asking(ctx))
		}
		checkContained(t, other, "/a")
		if _, err := opened.ReadAt(make([]byte, 1), 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("one more read gives %v", err)
		}
		if _, err := stuck.Open(asking(ctx), []byte("/a")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("one more open gives %v", err)
		}
	})
}
