package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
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

// A listeningSocket is our duplicate of a socket.
type listeningSocket struct {
	file       *os.File
	raw        syscall.RawConn
	address    net.Addr
	descriptor int32

	mutex   sync.Mutex
	watcher *worker
	closed  bool
}

// duplicateAll duplicates every socket or none. They must listen on address or, if that is nil, agree.
func duplicateAll(originals []syscall.Conn, address net.Addr) ([]*listeningSocket, error) {
	var sockets []*listeningSocket
	for _, original := range originals {
		socket, err := duplicate(original)
		if err == nil {
			sockets = append(sockets, socket)
			if address == nil {
				address = socket.address
			}
			if socket.address.String() != address.String() {
				err = fmt.Errorf("it listens on %s, not on %s", socket.address, address)
			}
		}
		if err != nil {
			closeAll(sockets)
			return nil, fmt.Errorf("engine: adopt a socket: %w", err)
		}
	}
	return sockets, nil
}

func duplicate(original syscall.Conn) (*listeningSocket, error) {
	s := new(listeningSocket)
	raw, err := original.SyscallConn()
	if err != nil {
		return s, err
	}
	err = control(raw, func(socket int) (err error) {
		if s.address, err = prepareListening(socket); err != nil {
			return err
		}
		if socket, err = unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
		s.descriptor, s.file = int32(socket), os.NewFile(uintptr(socket), s.address.String())
		s.raw, err = s.file.SyscallConn()
		return err
	})
	return s, err
}

// prepareListening checks the socket, sets its options and returns its address.
func prepareListening(socket int) (net.Addr, error) {
	listening, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	if listening == 0 || kind != unix.SOCK_STREAM {
		return nil, errors.New("it is not a listening stream socket")
	}
	if err := unix.SetNonblock(socket, true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	name, err := unix.Getsockname(socket)
	if name, ok := name.(*unix.SockaddrUnix); ok {
		return &net.UnixAddr{Net: "unix", Name: name.Name}, nil
	} else if err != nil {
		return nil, os.NewSyscallError("getsockname", err)
	}
	return net.TCPAddrFromAddrPort(localAddrPort(int32(socket))), tuneTCP(socket)
}

func control(raw syscall.RawConn, use func(socket int) error) (err error) {
	if failure := raw.Control(func(socket uintptr) { err = use(int(socket)) }); failure != nil {
		return failure
	}
	return err
}

// closeAll never shuts a socket down, which would end it for its other holders too.
func closeAll(sockets []*listeningSocket) {
	for _, socket := range sockets {
		socket.mutex.Lock()
		socket.unwatch()
		socket.closed = true
		_ = socket.file.Close()
		socket.mutex.Unlock()
	}
}
