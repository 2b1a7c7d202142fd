package ipc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// backlog is cut down by the kernel to net.core.somaxconn.
const backlog = 65535

// Listen makes bound sockets listen, unless they do. A socket that would take connections from
// another of ours travels to the engine only bound: closing it after a failed reload would reset them.
func Listen(sockets ...*os.File) error {
	for _, socket := range sockets {
		raw, err := socket.SyscallConn()
		if err != nil {
			return err
		}
		failure := raw.Control(func(fd uintptr) {
			if listening, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening == 0 {
				err = unix.Listen(int(fd), backlog)
			}
		})
		if err := errors.Join(failure, err); err != nil {
			return err
		}
	}
	return nil
}
