package engine

import (
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
)

// A connection's receives grow and shrink between these sizes with its traffic.
const (
	minReceive       = 1 << 10
	maxReceive       = 64 << 10
	maxSharedReceive = 256 << 10
)

// input holds at most one receive. Until that is read, the rest stays in the kernel, whose window
// slows the sender.
type input struct {
	received    *buffer.Buffer // nil when there is nothing to read
	consumed    int32
	receiveSize int32
	unanswered  int32 // received since the last send, up to maxUnanswered
	lent        int32 // the capacity of ReadBuffer's last buffer, until the reader next waits without one
	arrived     bool  // epoll has reported input since the last receive
	unfinished  bool  // the last receive may have left some behind
	urgent      bool  // an urgent byte may cut a receive short
	gathering   bool  // the reader waits for the kernel to hold more
	shared      bool  // see Share
	inputEnded  bool
}

// Read returns bytes that have arrived, waiting for some if need be. A failure of the connection
// shows after the bytes that came before it.
func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.lock()
	defer c.unlock()
	if err := c.awaitInput(); err != nil {
		return 0, err
	}
	n := copy(p, c.received.B[c.consumed:])
	if c.consumed += int32(n); int(c.consumed) == len(c.received.B) {
		c.dropInput()
		if c.canReceive() {
			c.worker.schedule(c)
		}
	}
	return n, nil
}

// ReadBuffer implements stream.Lender.
func (c *Conn) ReadBuffer() (b *buffer.Buffer, unread []byte, err error) {
	c.lock()
	defer c.unlock()
	c.lent = 0
	c.receiveOwn()
	if err := c.awaitInput(); err != nil {
		return nil, nil, err
	}
	b, unread = c.received, c.received.B[c.consumed:]
	c.received, c.consumed, c.lent = nil, 0, int32(cap(b.B))
	if c.canReceive() {
		c.worker.schedule(c)
	}
	return b, unread, nil
}

// WaitReadable waits, under the read deadline and holding no buffer, until Read has a byte to return.
// At the end of input it returns the error that Read would.
func (c *Conn) WaitReadable() error {
	c.lock()
	c.lent = 0
	err := c.awaitInput()
	c.unlock()
	return err
}

// AfterReadable is WaitReadable for a reader that would rather not keep a goroutine. It runs f once, on
// another, when input, its end, a failure, the deadline or Close comes. One f can wait at a time. A panic
// in f is treated as one in a handler.
func (c *Conn) AfterReadable(f func()) {
	if !c.Park(f) {
		go task{conn: c, resume: f}.Run()
	}
}

// Park implements stream.Parker.
func (c *Conn) Park(f func()) bool {
	c.lock()
	defer c.unlock()
	c.lent = 0
	if c.closed || c.expired(&c.reader) || c.received != nil || c.inputEnded {
		return false
	}
	c.reader.resume = task{conn: c, resume: f}
	return true
}

// Readable reports whether input, its end or a failure is known to have arrived. It never waits.
func (c *Conn) Readable() bool {
	c.lock()
	defer c.unlock()
	return c.received != nil || c.arrived || c.peerDone || c.closed
}

func (c *Conn) awaitInput() error {
	for {
		switch {
		case c.closed:
			return net.ErrClosed
		case c.expired(&c.reader):
			return os.ErrDeadlineExceeded
		case c.received != nil:
			return nil
		case c.inputEnded && c.err != nil:
			return c.err
		case c.inputEnded:
			return io.EOF
		}
		c.reader.wait()
	}
}

// canReceive holds after the peer is done because no further event will announce the end.
func (c *Conn) canReceive() bool {
	return (c.arrived || c.unfinished || c.peerDone) && c.received == nil && !c.inputEnded && c.outflow == nil
}

func (c *Conn) prepareReceive() {
	c.ownReceives = 0
	into := buffer.Get(int(c.receiveSize))
	into.B = into.B[:c.receiveSize]
	c.worker.submit(c, into.B, into)
}

func (c *Conn) completeReceive(into *buffer.Buffer, result int32) {
	if result > 0 {
		c.takeInput(into, result)
	} else {
		c.arrived = false
		into.Release()
		c.receivedNothing(unix.Errno(-result))
	}
	if c.closed {
		c.dropInput()
	}
	if c.received != nil {
		c.worker.wake(&c.reader)
	} else if c.closed || c.canReceive() {
		c.worker.schedule(c)
	}
}

func (c *Conn) takeInput(into *buffer.Buffer, size int32) {
	c.arrived, c.unfinished = false, size == c.receiveSize || c.urgent
	c.unanswered = min(c.unanswered+size, maxUnanswered)
	c.adaptReceiveSize(size)
	into.B = into.B[:size]
	c.received, c.worker.arrivedBy = into, 0
}

func (c *Conn) receivedNothing(errno unix.Errno) {
	switch {
	case errno == unix.EINTR:
		c.unfinished = true
		return
	case errno == unix.EAGAIN && c.err == nil:
		c.unfinished, c.urgent = false, false
		return
	case errno == 0:
		c.notePeerDone()
	default:
		c.fail("read", errno)
	}
	c.inputEnded = true
	c.worker.wake(&c.reader)
}

// Share says that the connection carries the work of many clients. A turn then receives up to 256 KiB
// for it, and its window narrows less: all of them would wait behind what is left unread.
func (c *Conn) Share() {
	c.lock()
	defer c.unlock()
	if c.shared = true; buffer.Scarce() && !c.released {
		clampWindow(c.socket, narrowSharedWindow)
	}
}

// ExpectInput has the next receive take up to size bytes. It suits a connection that ends before its
// receives could grow with its traffic.
func (c *Conn) ExpectInput(size int) {
	c.lock()
	defer c.unlock()
	c.receiveSize = int32(min(max(size, minReceive), maxReceive))
}

func (c *Conn) adaptReceiveSize(received int32) {
	switch {
	case received == c.receiveSize && c.shared:
		c.receiveSize = min(c.receiveSize*4, maxSharedReceive)
	case received == c.receiveSize:
		c.receiveSize = min(c.receiveSize*4, maxReceive)
	case received < c.receiveSize/4:
		c.receiveSize = max(c.receiveSize/2, minReceive)
	}
}

func (c *Conn) dropInput() {
	if c.received != nil {
		c.received.Release()
		c.received, c.consumed = nil, 0
	}
}
