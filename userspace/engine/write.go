package engine

import (
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// maxSend bounds each of a connection's two output buffers.
const maxSend = 64 << 10

// output lets writers fill one buffer while the loop sends the other.
type output struct {
	queued     *buffer.Buffer // nil when empty
	sending    *buffer.Buffer // nil when empty; only the loop changes it
	sent       int32
	kernelFull bool // no send until epoll reports room
	everSent   bool
	writing    bool // a Write or a splice is partly done, and no other may cut in
}

// Write accepts p for sending, and waits only while the connection's buffers are full. Accepted bytes
// are sent whatever becomes of the deadline. A failure to send shows in a later Write, Flush or Read.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.lock()
	defer c.unlock()
	for {
		switch err := c.refusal(); {
		case err != nil:
			return n, err
		case len(p) == 0:
			return 0, nil
		case c.writing:
			c.writer.wait()
			continue
		}
		if n += c.enqueue(p[n:]); n == len(p) {
			return n, nil
		}
		if c.sendOwn() {
			continue
		}
		c.writing = true
		c.writer.wait()
		c.writing = false
	}
}

// WriteBuffer implements stream.Lender.
func (c *Conn) WriteBuffer(b *buffer.Buffer) error {
	if c.adopt(b) {
		return nil
	}
	_, err := c.Write(b.B)
	b.Release()
	return err
}

// adopt queues the buffer itself, if nothing stands in the way. It takes the mutex.
func (c *Conn) adopt(b *buffer.Buffer) bool {
	c.lock()
	defer c.unlock()
	if c.queued != nil || c.writing || len(b.B) == 0 || cap(b.B) > maxSend || c.refusal() != nil {
		return false
	}
	c.queued = b
	if !c.kernelFull {
		c.worker.schedule(c)
	}
	return true
}

// enqueue accepts as much of p as there is room for.
func (c *Conn) enqueue(p []byte) int {
	if c.queued == nil {
		c.queued = buffer.Get(min(len(p), maxSend))
	}
	held := c.queued.B
	p = p[:min(len(p), maxSend-len(held))]
	if size := len(held) + len(p); size > cap(held) {
		larger := buffer.Get(size)
		larger.B = append(larger.B, held...)
		c.queued.Release()
		c.queued = larger
	}
	c.queued.B = append(c.queued.B, p...)
	if !c.kernelFull {
		c.worker.schedule(c)
	}
	return len(p)
}

// Flush waits, under the write deadline, until the kernel has all that was written. Writes are sent
// without it; call it only to learn the outcome.
func (c *Conn) Flush() error {
	c.lock()
	defer c.unlock()
	for {
		switch {
		case c.closed:
			return net.ErrClosed
		case c.err != nil:
			return c.err
		case !c.hasOutput():
			return nil
		case c.expired(&c.writer):
			return os.ErrDeadlineExceeded
		}
		c.writer.wait()
	}
}

// ReadFrom writes all that source yields. It holds no buffer while a source that has WaitReadable idles.
// What another Conn of the same worker receives in bulk is spliced, and never leaves the kernel.
func (c *Conn) ReadFrom(source io.Reader) (int64, error) {
	if span, ok := source.(*stream.Span); ok {
		return c.spliceSpan(span)
	}
	origin, progress := source, func() {}
	if watched, ok := source.(*stream.Watched); ok {
		origin, progress = watched.Conn, watched.Progress
	}
	return stream.Repeat(source, func() (int64, error) {
		if from, ok := stream.Bare(origin).(*Conn); ok {
			if n, err := c.spliceFrom(from, progress); n > 0 || err != nil {
				return n, err
			}
		}
		return stream.CopyOnce(c, source)
	})
}

// refusal says why c accepts no output, if that is so.
func (c *Conn) refusal() error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.err != nil:
		return c.err
	case c.writeClosed:
		return c.describe("write", unix.EPIPE)
	case c.expired(&c.writer):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) hasOutput() bool { return c.queued != nil || c.sending != nil }

func (c *Conn) canSend() bool { return c.hasOutput() && !c.kernelFull }

func (c *Conn) prepareSend() {
	c.ownSends = 0
	if c.sending == nil {
		c.sending, c.queued = c.queued, nil
		if c.writing {
			c.worker.wake(&c.writer)
		}
	}
	c.worker.submit(c, c.sending.B[c.sent:], nil)
}

func (c *Conn) completeSend(result int32) {
	switch errno := unix.Errno(-result); {
	case result >= 0:
		c.everSent, c.unanswered = true, 0
		if c.sent += result; int(c.sent) == len(c.sending.B) {
			c.sending.Release()
			c.sending, c.sent = nil, 0
			c.worker.wake(&c.writer)
			if c.shutsDown() && c.queued == nil && !c.aborted {
				c.sendEnd()
				if c.closed && !c.inputEnded && c.names == nil {
					c.planReview() // The peer cannot have it all yet. Its own end usually comes sooner than that.
					return
				}
			}
		}
	case errno == unix.EAGAIN:
		c.kernelFull = true
	case errno != unix.EINTR:
		c.fail("write", errno)
	}
	if c.canSend() || c.writeClosed || c.inflow != nil {
		c.worker.schedule(c)
	}
}

func (c *Conn) dropOutput() {
	for _, held := range [...]*buffer.Buffer{c.queued, c.sending} {
		if held != nil {
			held.Release()
		}
	}
	c.queued, c.sending, c.sent = nil, nil, 0
}
