package engine

import (
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/stream"
)

var _ stream.Gatherer = (*Conn)(nil)

// Gather waits, under the read deadline, until size bytes have arrived, and leaves them where they are:
// nearly all in the kernel, from where they can be spliced. It reports whether they have. It gives up
// early if the input ends or the kernel will not hold so much, and then Read goes on as ever.
func (c *Conn) Gather(size int) bool {
	c.lock()
	defer c.unlock()
	if c.awaitInput() != nil {
		return false
	}
	// While one receive is unread, the loop makes no other.
	rest := size - (len(c.received.B) - int(c.consumed))
	if c.hasQueued(rest) {
		return true
	}
	c.setLowWater(rest)
	c.gathering = true
	for !c.closed && !c.expired(&c.reader) && !isReadable(c.socket) {
		c.reader.wait()
	}
	c.gathering = false
	c.setLowWater(1)
	return c.hasQueued(rest)
}

func (c *Conn) hasQueued(size int) bool {
	return !c.released && int(queued(c.socket, unix.SIOCINQ)) >= size
}

// setLowWater says how many bytes make the socket readable. TCP grows its buffer to suit, and calls the
// socket readable sooner if it cannot.
func (c *Conn) setLowWater(size int) {
	if !c.released {
		_ = unix.SetsockoptInt(int(c.socket), unix.SOL_SOCKET, unix.SO_RCVLOWAT, size) // if not, Gather gives up at once
	}
}

func isReadable(socket int32) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: socket, Events: unix.POLLIN}}, 0)
	return ready != 0 // a failure too ends the wait
}
