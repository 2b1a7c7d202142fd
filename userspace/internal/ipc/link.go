// Package ipc is the conversation between the supervisor and the engine process, over a socket pair.
//
// Both ends are always the same binary, so the format has no version. Commands are gob and may carry
// descriptors. Events are JSON, bounded and carry none, because the supervisor distrusts the engine.
package ipc

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// engineDescriptor is where the engine inherits its end: the first after standard error.
	engineDescriptor = 3
	maxEventSize     = 16 << 20
	maxCommandSize   = 1 << 30
	// writeTimeout is how long a peer may leave a frame unread before the link counts as broken.
	writeTimeout = 30 * time.Second
)

// A link carries frames: a 32-bit length, then that many bytes.
type link struct {
	conn    *net.UnixConn
	writing sync.Mutex
}

// SupervisorEnd sends commands and receives events.
type SupervisorEnd struct{ link }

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
	return &SupervisorEnd{link{conn: conn}}, theirs, nil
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

// Send writes a command, then the descriptors that it refers to. They stay the caller's.
func (s *SupervisorEnd) Send(command Command) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(command); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.writeFrame(encoded.Bytes())
	for _, descriptor := range command.descriptors() {
		if err == nil {
			err = s.writeFile(descriptor.file)
		}
	}
	if err != nil {
		s.Close() // nothing can follow half a command
	}
	return err
}

// Receive waits for the next command. The caller must close it.
func (e *EngineEnd) Receive() (Command, error) {
	var command Command
	frame, err := readFrame(e.conn, maxCommandSize)
	if err != nil {
		return command, err
	}
	if err := gob.NewDecoder(bytes.NewReader(frame)).Decode(&command); err != nil {
		return command, err
	}
	for _, descriptor := range command.descriptors() {
		if descriptor.file, err = e.readFile(); err != nil {
			command.Close()
			return Command{}, err
		}
	}
	return command, nil
}

// Send writes an event.
func (e *EngineEnd) Send(event Event) error {
	encoded, err := json.Marshal(event)
	if err != nil {
		return err
	}
	e.writing.Lock()
	defer e.writing.Unlock()
	return e.writeFrame(encoded)
}

// Receive waits for the next event.
func (s *SupervisorEnd) Receive() (Event, error) { return readEvent(s.conn) }

func readEvent(r io.Reader) (Event, error) {
	var event Event
	frame, err := readFrame(r, maxEventSize)
	if err == nil {
		err = json.Unmarshal(frame, &event)
	}
	return event, err
}

func (l *link) writeFrame(payload []byte) error {
	if err := l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	frame := net.Buffers{binary.LittleEndian.AppendUint32(nil, uint32(len(payload))), payload}
	_, err := frame.WriteTo(l.conn)
	return err
}

// readFrame never reads ahead, which would lose the descriptors that follow.
func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	var payload bytes.Buffer
	_, err := io.CopyN(&payload, r, int64(size))
	return payload.Bytes(), err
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
