package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
)

func TestACMEFolderChangesOwnerButNothingThatItLinksTo(t *testing.T) {
	testhost.RequireRoot(t)
	const user = 4321
	state := t.TempDir()
	at := func(name string) string { return filepath.Join(state, name) }
	var folder acmeFolder
	defer folder.close()
	if err := errors.Join(
		folder.open(Options{StateDir: state}),
		os.MkdirAll(at("acme-v1/certificates/issuer"), 0o700),
		os.WriteFile(at("acme-v1/certificates/issuer/key"), nil, 0o600),
		os.WriteFile(at("journal"), nil, 0o600),
		os.WriteFile(at("other"), nil, 0o600),
		os.Symlink(at("journal"), at("acme-v1/file")),
		os.Symlink("..", at("acme-v1/folder")),
		os.Link(at("other"), at("acme-v1/hard")),
		syscall.Mkfifo(at("acme-v1/pipe"), 0o600),
		folder.giveTo(&engineProcess{command: &exec.Cmd{SysProcAttr: &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}}}),
	); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]uint32{
		"acme-v1": user, "acme-v1/certificates/issuer": user, "acme-v1/certificates/issuer/key": user, ".": 0, "journal": 0, "other": 0,
	} {
		var status syscall.Stat_t
		if err := syscall.Stat(at(name), &status); err != nil || status.Uid != want {
			t.Errorf("%s belongs to %d (%v), want %d", name, status.Uid, err, want)
		}
	}
}

func TestACMEFolderIsNotALink(t *testing.T) {
	state := t.TempDir()
	if err := os.Symlink(t.TempDir(), filepath.Join(state, acmeFolderName)); err != nil {
		t.Fatal(err)
	}
	if err := new(acmeFolder).open(Options{StateDir: state}); err == nil {
		t.Error("a link was followed")
	}
}
