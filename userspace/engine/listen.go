package engine

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Listen opens a listener on the network tcp, tcp4, tcp6 or unix. A TCP address gets one socket for
// each worker, and is refused if anyone listens there already. A Unix address that begins with @ is
// abstract; any other is a file, which Close removes.
func (e *Engine) Listen(network, address string) (*Listener, error) {
	switch network {
	case "tcp", "tcp4", "tcp6":
		return e.listenTCP(network, address)
	case "unix":
		return e.listenUnix(address)
	}
	return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
}

func (e *Engine) listenTCP(network, address string) (*Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	// The first socket shares its port only once it has it, so that it cannot join another process's.
	first, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	defer first.Close()
	sockets := []syscall.Conn{first.(syscall.Conn)}
	raw, err := sockets[0].SyscallConn()
	if err != nil {
		return nil, err
	}
	if err := control(raw, sharePort); err != nil {
		return nil, err
	}
	config.Control = func(_, _ string, raw syscall.RawConn) error { return control(raw, sharePort) }
	for len(sockets) < len(*e.active.Load()) {
		socket, err := config.Listen(context.Background(), network, first.Addr().String())
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		sockets = append(sockets, socket.(syscall.Conn))
	}
	return e.newListener(sockets, "")
}

func sharePort(socket int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
}

func (e *Engine) listenUnix(address string) (*Listener, error) {
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	path := socket.Addr().String()
	if path[0] == '@' {
		path = ""
	}
	l, err := e.newListener([]syscall.Conn{socket}, path)
	socket.SetUnlinkOnClose(err != nil)
	return l, err
}

// Adopt makes a listener of sockets that already listen on one address, however many there are. It
// duplicates them, and leaves them working for their other holders after Close. It makes them
// non-blocking, which all holders share and none may undo.
func (e *Engine) Adopt(sockets ...*os.File) (*Listener, error) {
	if len(sockets) == 0 {
		return nil, errors.New("engine: no socket to adopt")
	}
	return e.newListener(asConns(sockets), "")
}

func asConns(files []*os.File) []syscall.Conn {
	conns := make([]syscall.Conn, len(files))
	for i, file := range files {
		conns[i] = file
	}
	return conns
}

func control(raw syscall.RawConn, use func(socket int) error) (err error) {
	if failure := raw.Control(func(socket uintptr) { err = use(int(socket)) }); failure != nil {
		return failure
	}
	return err
}
