package statefile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestStateIsPrivateWhateverTheUmask(t *testing.T) {
	for _, umask := range []int{0, 0o077} {
		dir := filepath.Join(t.TempDir(), "state")
		old := syscall.Umask(umask)
		lock, err := Lock(dir, 0)
		err = errors.Join(err, Replace(filepath.Join(dir, "file"), []byte("text")), lock.Close())
		syscall.Umask(old)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]os.FileMode{".": 0o711, "lock": 0o600, "file": 0o600} {
			if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != want {
				t.Errorf("umask %o: %s is %v (%v), want mode %o", umask, name, info, err, want)
			}
		}
	}
}

func TestLockWaitsForItsHolderButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first, err := Lock(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(2*time.Second, func() { first.Close() })
		if _, err := Lock(dir, time.Second); !errors.Is(err, ErrLocked) {
			t.Fatalf("while held: %v", err)
		}
		second, err := Lock(dir, 2*time.Second)
		if err != nil {
			t.Fatalf("once released: %v", err)
		}
		second.Close()
	})
}

func TestFailedReplaceKeepsTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(Replace(path, []byte("old")), os.Mkdir(path+".new", 0o700)); err != nil {
		t.Fatal(err)
	}
	err := Replace(path, []byte("new"))
	if text, _ := os.ReadFile(path); err == nil || string(text) != "old" {
		t.Errorf("got %q and %v", text, err)
	}
}
