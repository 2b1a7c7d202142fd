package engine

import (
	"iter"
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
)

const (
	// maxUnanswered is about the most that a protocol keeps of a message that it cannot answer yet.
	maxUnanswered = 128 << 10
	// While memory is scarce, the kernel takes this much beyond what is in flight, which costs no speed.
	narrowUnsent = 32 << 10
	// narrowWindow is then offered to a peer whose bytes would only wait.
	narrowWindow = 64 << 10
)

// Connections yields those that hold a descriptor, closing ones included, with whether each was accepted.
func (e *Engine) Connections() iter.Seq2[*Conn, bool] {
	return func(yield func(*Conn, bool) bool) {
		e.mutex.Lock()
		workers := slices.Collect(maps.Keys(e.workers))
		e.mutex.Unlock()
		for _, w := range workers {
			w.mutex.Lock()
			slots := slices.Clone(w.connections.slots)
			w.mutex.Unlock()
			for _, c := range slots {
				if c != nil && !yield(c, c.accepted) {
					return
				}
			}
		}
	}
}

// Held returns the bytes that the connection keeps, in the engine and in the kernel. What the peer has
// sent since it was last answered counts too, up to 128 KiB, since its reader most likely keeps that.
// It makes a system call.
func (c *Conn) Held() (bytes int) {
	c.worker.mutex.Lock()
	defer c.worker.mutex.Unlock()
	if c.aborted || c.released {
		return 0
	}
	for _, held := range [...]*buffer.Buffer{c.received, c.queued, c.sending} {
		if held != nil {
			bytes += cap(held.B)
		}
	}
	input, output := socketMemory(c.socket)
	return bytes + int(c.unanswered) + input + output
}

// SocketMemory returns the bytes that the kernel keeps for all connections. It makes a system call for
// each, and while memory is scarce keeps their sockets from filling again.
func (e *Engine) SocketMemory() (bytes int) {
	for c := range e.Connections() {
		bytes += c.reviewSocket()
	}
	return bytes
}

// reviewSocket takes the mutex.
func (c *Conn) reviewSocket() (bytes int) {
	c.worker.mutex.Lock()
	defer c.worker.mutex.Unlock()
	if c.aborted || c.released {
		return 0
	}
	input, output := socketMemory(c.socket)
	if buffer.Scarce() && output > 2*narrowUnsent {
		narrowOutput(c.socket)
	}
	if buffer.Scarce() && input > 4*narrowWindow && !c.gathering {
		narrowInput(c.socket)
	}
	return input + output
}

// narrow is for a new connection. A client's window stays, since it may be far away.
func (c *Conn) narrow() {
	if narrowOutput(c.socket); !c.accepted {
		narrowInput(c.socket)
	}
}

// Cut is Abort that also ends a closed connection whose last bytes still wait for the peer.
func (c *Conn) Cut() {
	c.worker.mutex.Lock()
	defer c.worker.mutex.Unlock()
	if !c.aborted && !c.released {
		c.abort()
	}
}

// Gone reports whether the connection's descriptor is closed, or is about to be.
func (c *Conn) Gone() bool {
	c.worker.mutex.Lock()
	defer c.worker.mutex.Unlock()
	return c.aborted || c.released || c.closed && !c.accepted && c.review == 0
}

func socketMemory(socket int32) (input, output int) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT,
		uintptr(socket), unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	// TCP counts what it has queued, and a Unix socket what its peer has not read.
	return int(info[unix.SK_MEMINFO_RMEM_ALLOC]), int(max(info[unix.SK_MEMINFO_WMEM_QUEUED], info[unix.SK_MEMINFO_WMEM_ALLOC]))
}

// narrowOutput and narrowInput fail only on a Unix socket, whose buffers never grow.
func narrowOutput(socket int32) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, narrowUnsent)
}

func narrowInput(socket int32) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, narrowWindow)
}
