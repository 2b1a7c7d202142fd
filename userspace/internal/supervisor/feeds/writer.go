package feeds

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// writerPatience is the silence after which a program that keeps a file open is taken to be done.
const writerPatience = 2 * time.Minute

var errUnfinished = errors.New("a program is still writing it")

// hasWriter reports whether the file is open for writing, which is when the kernel
// refuses a read lease. Only its owner, or a process with CAP_LEASE, can tell.
func hasWriter(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil { // a child that is being started may share the descriptor, and outlast Close
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// checkFinished refuses what a writer that has paused would leave: half a line, or a
// shorter list. A program may still keep the file open to add lines.
func checkFinished(d *document, previous, next *edition) error {
	if d.open && previous != nil && (next.size() < previous.size() || !bytes.HasSuffix(d.content, []byte("\n"))) {
		return failureOf(d.source, errUnfinished)
	}
	return nil
}
