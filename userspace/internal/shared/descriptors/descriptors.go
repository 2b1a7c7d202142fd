// Package descriptors keeps a process reachable when it runs short of file descriptors.
package descriptors

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// margin is how many must be free. At the limit, a few come and go all the time.
	margin = 8
	// acceptPause is the wait for a descriptor. Callers queue in the kernel meanwhile.
	acceptPause = 50 * time.Millisecond
)

// take opens a descriptor that needs no file system.
func take() (*os.File, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "spare descriptor"), nil
}

// Exhausted reports whether the error says that no descriptor was to be had.
func Exhausted(err error) bool { return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) }

// Warnings has one if this process is out of descriptors, and names what follows from that.
// It tries to open some, because counting them needs one too, and takes long when there are many.
func Warnings(process, consequence string) []report.Warning {
	for range margin {
		file, err := take()
		if Exhausted(err) {
			return []report.Warning{{Code: "descriptors", Message: fmt.Sprintf(
				"the %s is out of file descriptors (%v), so %s; raise the limit on open files (ulimit -n, LimitNOFILE)", process, err, consequence)}}
		}
		defer file.Close()
	}
	return nil
}

// WithSpare returns a listener that holds a descriptor back, and so accepts one caller at a time
// when the process has no other. One goroutine may call Accept.
func WithSpare(listener net.Listener) net.Listener {
	l := &spareListener{Listener: listener}
	l.spare, _ = take() // Accept tries again
	return l
}

type spareListener struct {
	net.Listener

	mutex  sync.Mutex
	spare  *os.File // nil while it is lent
	closed bool
}

func (l *spareListener) Accept() (net.Conn, error) {
	for {
		l.reclaim()
		conn, err := l.Listener.Accept()
		if Exhausted(err) && l.lend() {
			conn, err = l.Listener.Accept()
		}
		if !Exhausted(err) {
			return conn, err
		}
		time.Sleep(acceptPause)
	}
}

func (l *spareListener) reclaim() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.spare == nil && !l.closed {
		l.spare, _ = take()
	}
}

// lend reports whether there was a spare to free.
func (l *spareListener) lend() bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	spare := l.spare
	l.spare = nil
	return spare.Close() == nil
}

func (l *spareListener) Close() error {
	l.mutex.Lock()
	l.closed = true
	l.mutex.Unlock()
	l.lend()
	return l.Listener.Close()
}
