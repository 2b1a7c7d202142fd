package control

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	socketName = "control.sock"
	lockName   = "control.lock"
)

// withAddress hands use an address of the socket in runDir. A socket address holds
// only 107 bytes, so a longer path goes through a descriptor of the directory.
func withAddress[T any](runDir string, use func(address string) (T, error)) (result T, err error) {
	path, err := filepath.Abs(filepath.Join(runDir, socketName))
	if err != nil {
		return result, err
	}
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	directory, err := os.Open(runDir)
	if err != nil {
		return result, err
	}
	defer directory.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), socketName))
}

// claim makes runDir this process's own for as long as the returned file is open.
func claim(runDir string) (*os.File, error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(runDir, lockName), os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.New("another cutwater already runs there")
		}
		return nil, err
	}
	return lock, nil
}

// bind replaces any socket left in a claimed runDir with one that only its owner can open.
func bind(runDir string) (*net.UnixListener, error) {
	path := filepath.Join(runDir, socketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	listener, err := withAddress(runDir, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // its address may name a descriptor that is closed by then
	if err := os.Chmod(path, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// ownerListener accepts only this process's user, and root, who can become that
// user anyway. It holds even if someone loosens the socket's mode.
type ownerListener struct{ *net.UnixListener }

func (l ownerListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if peer, err := credentials(conn); err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
			return conn, nil
		}
		conn.Close()
	}
}

func credentials(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	failure := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(failure, err)
}
