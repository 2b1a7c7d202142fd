package userspace

import (
	"fmt"
	"io/fs"
	"net"
	"os"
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

func TestASessionThatNoEnvironmentNamesIsFoundByItsServersSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	descriptor := func(socket any) *fstest.MapFile {
		file, err := socket.(interface{ File() (*os.File, error) }).File()
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		raw, _ := file.SyscallConn()
		var target string
		_ = raw.Control(func(fd uintptr) { target, _ = os.Readlink(fmt.Sprint("/proc/self/fd/", fd)) })
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	session, forwarded := dial(), dial()
	proc := fstest.MapFS{
		"self/status": {Data: []byte("Name:\tcutwater\nPPid:\t40\n")},
		"self/fd/3":   descriptor(forwarded),
		"40/status":   {Data: []byte("Name:\tsshd-session\nPPid:\t0\n")},
		"40/fd/3":     descriptor(listener),
		"40/fd/4":     descriptor(session),
		"40/fd/10":    descriptor(forwarded),
	}
	if got, want := fmt.Sprint(sshSessions(proc, "self")), fmt.Sprintf("[{%s %s}]", session.RemoteAddr(), session.LocalAddr()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
