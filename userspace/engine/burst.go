package engine

import (
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/userspace/engine/internal/uring"
)

// A batch saves nothing on a full buffer, and by the time it runs, the bytes have left the CPU's cache. So a
// goroutine that moves bulk makes those system calls itself, holding the mutex.

// maxBurst is how many it may make in each direction before it waits for the loop, so that others get their turn.
const maxBurst = 4

// A burst is what a connection's goroutines have done in place of the loop.
type burst struct {
	ownSends, ownReceives uint8 // since the loop's last
	missed                uint8 // an errno for the loop to act on: the kernel tells of it only once
}

// sendOwn offers the kernel a full buffer, and reports whether there is room now.
func (c *Conn) sendOwn() bool {
	if c.sending != nil || c.kernelFull || c.ownSends == maxBurst {
		return false
	}
	c.ownSends++
	held := c.queued.B
	sent := c.performOwn(uring.Operation{Bytes: held, Send: true})
	if sent <= 0 {
		return false
	}
	c.everSent, c.unanswered = true, 0
	c.queued.B = held[:copy(held, held[sent:])]
	return true
}

// receiveOwn follows a receive that has filled the largest buffer.
func (c *Conn) receiveOwn() {
	if c.receiveSize != maxReceive || !c.unfinished || !c.canReceive() || c.closed || c.ownReceives == maxBurst {
		return
	}
	c.ownReceives++
	into := buffer.Get(maxReceive)
	if received := c.performOwn(uring.Operation{Bytes: into.B[:maxReceive]}); received > 0 {
		c.takeInput(into, received)
		c.worker.overtaken = true
	} else {
		into.Release()
	}
}

// performOwn returns how many bytes have moved. Whatever else has happened is left for the loop to meet.
func (c *Conn) performOwn(operation uring.Operation) int32 {
	if len(c.worker.transfers) > 0 || c.missed != 0 { // The batch under way may hold one of its operations.
		return 0
	}
	operation.Socket = c.socket
	result := perform(&operation)
	if errno := unix.Errno(-result); result < 0 && errno != unix.EAGAIN && errno != unix.EINTR {
		c.missed = uint8(errno)
		c.worker.schedule(c)
	}
	return result
}
