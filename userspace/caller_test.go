package userspace

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestSSHPeersComeFromEveryReadableAncestor(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	proc := fstest.MapFS{
		"self/status":  file("Name:\tPPid: 1\nPPid:\t40\n"),
		"self/environ": file("NOT_SSH_CONNECTION=198.18.0.1 1 198.18.0.9 22\x00"),
		"40/status":    file("PPid:\t30\n"), // another user's, so no environment
		"30/status":    file("PPid:\t20\n"),
		"30/environ":   file("A=b\x00SSH_CONNECTION=::ffff:198.18.0.2 5000 198.18.0.9 22\x00"),
		"20/status":    file("PPid:\t30\n"), // a loop
		"20/environ":   file("SSH_CONNECTION=fe80::2%lab0 5000 fe80::9%lab0 22\x00"),
	}
	if got, want := fmt.Sprint(sshSessions(proc, "self")), "[{198.18.0.2:5000 198.18.0.9:22} {[fe80::2]:5000 [fe80::9]:22}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
