package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeAtom is PIPE_BUF: the most that a pipe takes whole or not at all.
	pipeAtom = 4096
	// lastPatience is how long the lines of a retired queue wait for room in a pipe.
	lastPatience = time.Second
	// pollMilliseconds is how soon a wait for room notices that its queue is retired.
	pollMilliseconds = 100
)

// An output writes whole lines to a descriptor that other processes may write to as well. It leaves
// the descriptor's flags alone, since those processes share them.
type output struct {
	fd       int
	regular  bool
	deadline time.Time // for room in a pipe; zero until the queue is seen to be retired
}

func newOutput(file *os.File) (*output, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	out := &output{regular: info.Mode().IsRegular()}
	controlErr := raw.Control(func(fd uintptr) { out.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return out, cmp.Or(controlErr, err)
}

func (o *output) close() { unix.Close(o.fd) }

// write returns how many of the lines it had to drop, and why.
func (o *output) write(lines []byte, retired <-chan struct{}) (lost int, err error) {
	for written := 0; written < len(lines); {
		n, err := o.writeSome(lines[written:], retired)
		if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			o.takeBack(written - endOfLastLine(lines[:written]))
			return bytes.Count(lines[written:], []byte{'\n'}), err
		}
		written += max(n, 0)
	}
	return 0, nil
}

// writeSome relies on the kernel to keep together one append to a file, and one atom in a pipe.
func (o *output) writeSome(lines []byte, retired <-chan struct{}) (int, error) {
	if o.regular {
		return unix.Write(o.fd, lines)
	}
	if err := o.awaitRoom(retired); err != nil {
		return 0, err
	}
	end := endOfLastLine(lines[:min(len(lines), pipeAtom)])
	if end == 0 {
		end = bytes.IndexByte(lines, '\n') + 1
	}
	return unix.Write(o.fd, lines[:end])
}

func (o *output) awaitRoom(retired <-chan struct{}) error {
	for o.deadline.IsZero() || time.Now().Before(o.deadline) {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLOUT}}, pollMilliseconds); ready != 0 {
			return err
		}
		select {
		case <-retired:
			o.deadline = cmp.Or(o.deadline, time.Now().Add(lastPatience))
		default:
		}
	}
	return errBehind
}

// takeBack removes the start of a line whose end did not fit on the disk.
func (o *output) takeBack(length int) {
	if !o.regular || length == 0 {
		return
	}
	if end, err := unix.Seek(o.fd, -int64(length), io.SeekEnd); err == nil {
		_ = unix.Ftruncate(o.fd, end) // the loss is reported either way
	}
}

func endOfLastLine(text []byte) int { return bytes.LastIndexByte(text, '\n') + 1 }
