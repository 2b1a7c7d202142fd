package firewall

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func spelled(t *testing.T, main, text string) *config.Config {
	t.Helper()
	c, err := config.Parse(config.Sources{Main: main, Dir: "/", Files: map[string][]byte{main: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestStoredVersionOneNamesUnconfirmedContentUnderAnyPath(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"last-good.json":   `{"version":1,"main":"a.yaml","dir":"/","files":{"a.yaml":"e30="}}`,
		"unconfirmed.json": fmt.Sprintf(`{"version":1,"pending":false,"sha256":["%x"]}`, sha256.Sum256([]byte("6:x-a: 1"))),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	confirmed, _, err := Substitute(dir, spelled(t, "/b.yaml", "x-a: 1"))
	if confirmed == nil || string(confirmed.Sources.Files["a.yaml"]) != "{}" {
		t.Errorf("got %+v, %v, want the last good configuration", confirmed, err)
	}
	if confirmed, _, err := Substitute(dir, spelled(t, "/b.yaml", "x-a: 2")); confirmed != nil || err != nil {
		t.Errorf("other content gave %+v, %v", confirmed, err)
	}
	os.Remove(filepath.Join(dir, "last-good.json"))
	if _, _, err := Substitute(dir, spelled(t, "/b.yaml", "x-a: 1")); err == nil {
		t.Error("unconfirmed content was let through for want of a way back")
	}
}

func TestTryingTheConfirmedContentLeavesItConfirmed(t *testing.T) {
	dir, first := t.TempDir(), spelled(t, "a.yaml", "x-a: 1")
	f, err := Open(Options{StateDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if f.Apply(first) != nil || f.BeginTrial(first) != nil {
		t.Fatal("cannot begin the trial")
	}
	f.EndTrial()
	if err := f.Apply(spelled(t, "a.yaml", "x-a: 2")); err != nil {
		t.Fatal(err)
	}
	if confirmed, reason, err := Substitute(dir, first); confirmed != nil || err != nil {
		t.Errorf("it was passed over: %s, %v", reason, err)
	}
}
