package engine

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A listeningSocket is our duplicate of a socket.
type listeningSocket struct {
	address    net.Addr
	descriptor int32

	mutex   sync.Mutex // also keeps the descriptor open while it is used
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
		s.descriptor = int32(socket)
		return nil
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

// findWatcher has the worker that the socket's index selects watch it. It needs the socket's mutex.
func (a *acceptor) findWatcher() {
	for s := a.socket; !s.closed; {
		active := a.listener.engine.engaged()
		if len(active) == 0 {
			return
		}
		w := active[a.index%len(active)]
		if w == s.watcher {
			return
		}
		s.unwatch()
		watching, err := w.watchFor(a)
		if err != nil {
			a.pause(err)
			return
		}
		if watching {
			s.watcher = w
			a.alert()
		}
	}
}

// watchFor starts to run an acceptor, unless the worker is retiring.
func (w *worker) watchFor(a *acceptor) (watching bool, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.retiring {
		return false, nil
	}
	socket := a.socket.descriptor
	if err := w.poller.watch(socket, unix.EPOLLIN, token{slot: listeningSlot, serial: socket}); err != nil {
		return false, err
	}
	w.acceptors[socket] = a
	return true, nil
}

// unwatch needs the socket's mutex.
func (s *listeningSocket) unwatch() {
	if w := s.watcher; w != nil {
		s.watcher = nil
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.poller.unwatch(s.descriptor)
		delete(w.acceptors, s.descriptor)
		w.rouse() // It may be waiting to stop.
	}
}

// closeAll never shuts a socket down, which would end it for its other holders too.
func closeAll(sockets []*listeningSocket) {
	for _, socket := range sockets {
		socket.mutex.Lock()
		socket.unwatch()
		socket.closed = true
		closeSocket(socket.descriptor)
		socket.mutex.Unlock()
	}
}
