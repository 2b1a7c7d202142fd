package engine

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/stream"
)

const (
	// minFileSpan keeps the round trip of awaitAcknowledgement a small part of a file's time.
	minFileSpan = 4 << 20
	// fileStep is the most that a file sends in one turn.
	fileStep = 2 << 20
	// copiedTail is two of the largest segments. Behind those, no peer delays acknowledging the file's pages.
	copiedTail = 128 << 10
)

// sendFile is the one send that the loop leaves to the writer's goroutine, since it may wait for a disk.
// It does not report the file's failures: the caller meets them when it reads on. It takes the mutex.
func (c *Conn) sendFile(span *stream.FileSpan) (int64, error) {
	if span.Length < minFileSpan {
		return 0, nil
	}
	sent, err := c.sendPages(span, span.Length-copiedTail-1)
	if sent == 0 || err != nil {
		return sent, err
	}
	copied, _ := stream.Copy(c, io.NewSectionReader(span.File, span.Offset+sent, copiedTail)) // A failed Write lasts.
	return sent + copied, c.awaitAcknowledgement(int32(copied), span.Pace)
}

// sendPages stops early if the file ends, fails or does not support sendfile.
func (c *Conn) sendPages(span *stream.FileSpan, length int64) (sent int64, err error) {
	more := true
	step := func(file int) {
		var n int
		n, more = c.sendStep(file, span.Offset+sent, int(min(length-sent, fileStep)))
		if sent += int64(n); n > 0 {
			c.noteProgress(span.Pace)
		}
	}
	for more && sent < length {
		if err := c.awaitTurn(); err != nil {
			return sent, err
		}
		if span.File.Control(step) != nil {
			break
		}
	}
	return sent, nil
}

// awaitTurn lets the loop serve its other connections, and waits until the socket has room.
func (c *Conn) awaitTurn() error {
	c.lock()
	defer c.unlock()
	c.awaitsTurn = true
	c.worker.schedule(c)
	for c.awaitsTurn && c.refusal() == nil {
		c.writer.wait()
	}
	c.awaitsTurn = false
	return c.refusal()
}

// grantTurn is the loop's answer to awaitTurn.
func (c *Conn) grantTurn() {
	if !c.hasOutput() && !c.kernelFull {
		c.awaitsTurn = false
		c.worker.wake(&c.writer)
	}
}

// sendStep borrows the socket for one system call, during which the loop neither sends on it nor closes it.
func (c *Conn) sendStep(file int, offset int64, size int) (sent int, more bool) {
	c.lock()
	defer c.unlock()
	if c.refusal() != nil || c.writing || c.hasOutput() {
		return 0, false
	}
	// The socket counts as full beforehand, or news of room that came during the call would be lost.
	c.lent, c.writing, c.kernelFull = true, true, true
	c.unlock()
	sent, err := unix.Sendfile(int(c.socket), file, &offset, size)
	c.lock()
	c.lent, c.writing = false, false
	c.writer.open()
	c.worker.schedule(c)

	errno, _ := err.(unix.Errno) //nolint:errorlint // The call's error is never wrapped.
	if errno == unix.EAGAIN {
		return 0, true
	}
	c.kernelFull = false
	if sent <= 0 { // If it is the socket that has failed, so will the next send.
		return 0, errno == unix.EINTR
	}
	c.everSent, c.unanswered = true, 0
	return sent, true
}

// awaitAcknowledgement waits until the peer lacks no more than the last so many bytes. No event tells of
// that, so it asks at intervals that grow with the wait.
func (c *Conn) awaitAcknowledgement(except int32, pace stream.Pace) error {
	c.lock()
	defer c.unlock()
	began, before := now(), int32(0)
	for c.refusal() == nil {
		lacking := unacknowledged(c.socket)
		if lacking <= except && !c.hasOutput() {
			break
		}
		if lacking < before {
			c.noteProgress(pace)
		}
		before = lacking
		timer := time.AfterFunc(min(time.Millisecond+time.Duration(now()-began)/8, reviewInterval), c.wakeWriter)
		c.writer.wait()
		timer.Stop()
	}
	return c.refusal()
}

// wakeWriter takes the mutex.
func (c *Conn) wakeWriter() {
	c.lock()
	defer c.unlock()
	c.writer.open()
}

// noteProgress only moves the deadline later, and so needs no mutex.
func (c *Conn) noteProgress(pace stream.Pace) {
	pace.NoteProgress()
	c.writer.deadline.Store(int64(instantOf(pace.StallDeadline())))
}
