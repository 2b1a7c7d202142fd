// Package ipc is the conversation between the supervisor and the engine process, over a socket pair.
//
// Both ends are always the same binary, so the format has no version. Commands are gob and may carry
// descriptors. Events are JSON, bounded and carry none, because the supervisor distrusts the engine.
package ipc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// engineDescriptor is where the engine inherits its end: the first after standard error.
	engineDescriptor = 3
	// writeTimeout is how long a peer may leave a frame unread before the link counts as broken.
	writeTimeout = 30 * time.Second
)

// A link carries one message at a time each way.
type link struct {
	conn    *net.UnixConn
	writing sync.Mutex
}

// SupervisorEnd sends commands and receives events.
type SupervisorEnd struct {
	link
	reported atomic.Int64 // the most servers and ACME hosts that a snapshot has had
}

// EngineEnd receives commands and sends events.
type EngineEnd struct{ link }

// Pair returns the supervisor's end, and the file to pass to the engine as its first extra one.
func Pair() (*SupervisorEnd, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "engine's end")
	conn, err := unixConn(os.NewFile(uintptr(pair[0]), "supervisor's end"))
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return &SupervisorEnd{link: link{conn: conn}}, theirs, nil
}

// Inherit returns the end that the supervisor passed to this process.
func Inherit() (*EngineEnd, error) {
	conn, err := unixConn(os.NewFile(engineDescriptor, "engine's end"))
	if err != nil {
		return nil, fmt.Errorf("the engine is started by `cutwater run`, not by hand: %w", err)
	}
	return &EngineEnd{link{conn: conn}}, nil
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	if conn, ok := conn.(*net.UnixConn); ok {
		return conn, nil
	}
	conn.Close()
	return nil, errors.New("not a Unix socket")
}

// Close ends the conversation, which tells the engine to drain and exit.
func (l *link) Close() error { return l.conn.Close() }

// SyscallConn lets an upgrade keep the link open across its exec.
func (s *SupervisorEnd) SyscallConn() (syscall.RawConn, error) { return s.conn.SyscallConn() }

// write needs the writing lock.
func (l *link) write(pieces ...[]byte) error {
	if err := l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	_, err := (*net.Buffers)(&pieces).WriteTo(l.conn)
	return err
}

// writeFile avoids File.Fd, which would make a shared socket blocking for every process that has it.
func (l *link) writeFile(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = l.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

func (l *link) readFile() (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := l.conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	// The kernel drops a descriptor that does not fit in this process, and the stream stays in step.
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "passed descriptor"), nil
		}
	}
	return nil, nil
}
