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
	narrowWindow       = 64 << 10
	narrowSharedWindow = 2 * maxSharedReceive
	surveyStep         = 4096
)

// A Reading is what a survey learns of one connection.
type Reading struct {
	Conn     *Conn
	Accepted bool
	// Closed says that its handler is done with it. It may still keep bytes for its peer.
	Closed bool
	// Leaving says that its descriptor is about to be closed.
	Leaving bool
	// SocketMemory is the bytes that the kernel keeps for it, with the pipe of a splice.
	SocketMemory int

	buffered int
	window   int // what it narrows to; zero if it must not
}

// Survey measures each connection that holds a descriptor, closing ones included, with a system call
// for each. While memory is scarce, it also keeps their sockets from filling again.
func (e *Engine) Survey() iter.Seq[Reading] {
	return func(yield func(Reading) bool) {
		e.mutex.Lock()
		workers := slices.Collect(maps.Keys(e.workers))
		e.mutex.Unlock()
		var readings []Reading
		for _, w := range workers {
			for from, more := 0, true; more; from += surveyStep {
				readings, more = w.survey(readings[:0], from)
				for _, r := range readings {
					if r.readSocket(); !yield(r) {
						return
					}
				}
			}
		}
	}
}

// survey takes the mutex, once for many: under overload, each taking waits behind thousands.
func (w *worker) survey(readings []Reading, from int) (_ []Reading, more bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	slots := w.connections.slots[from:]
	for _, c := range slots[:min(len(slots), surveyStep)] {
		if c == nil {
			continue
		}
		r := Reading{Conn: c, Accepted: c.accepted, Closed: c.closed, window: c.narrowWindow()}
		r.buffered = int(max(c.unanswered, c.lent))
		r.Leaving = c.aborted || c.closed && !c.accepted && c.review == 0
		for _, held := range [...]*buffer.Buffer{c.received, c.queued, c.sending} {
			if held != nil {
				r.buffered += cap(held.B)
			}
		}
		if c.inflow != nil && c.inflow.pipe != nil {
			r.SocketMemory = pipeSize
		}
		readings = append(readings, r)
	}
	return readings, len(slots) > surveyStep
}

// readSocket runs without the mutex, so the descriptor may be another's by now. That costs one wrong
// reading, or narrows a socket whose buffer is as full.
func (r *Reading) readSocket() {
	c := r.Conn
	if r.Leaving {
		c.held.Store(0)
		return
	}
	input, output := socketMemory(c.socket)
	if buffer.Scarce() && output > 2*narrowUnsent {
		narrowOutput(c.socket)
	}
	if buffer.Scarce() && r.window > 0 && input > 4*r.window {
		clampWindow(c.socket, r.window)
	}
	r.SocketMemory += input + output
	c.held.Store(uint32(r.buffered + r.SocketMemory))
}

// Held returns the bytes that the connection kept at the last Survey, in the engine and in the kernel.
// What the peer has sent since it was last answered counts too, up to 128 KiB, since its reader most
// likely keeps that. If the buffer that ReadBuffer has lent is larger, that counts instead.
func (c *Conn) Held() int { return int(c.held.Load()) }

func (c *Conn) narrowWindow() int {
	switch {
	case c.gathering:
		return 0
	case c.shared:
		return narrowSharedWindow
	}
	return narrowWindow
}

// narrow is for a new connection. A client's window stays, since it may be far away.
func (c *Conn) narrow() {
	if narrowOutput(c.socket); !c.accepted {
		clampWindow(c.socket, narrowWindow)
	}
}

// Cut is Abort that also ends a closed connection whose last bytes still wait for the peer.
func (c *Conn) Cut() {
	c.lock()
	defer c.unlock()
	if !c.aborted && !c.released {
		c.abort()
	}
}

func socketMemory(socket int32) (input, output int) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT,
		uintptr(socket), unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	// TCP counts what it has queued, and a Unix socket what its peer has not read.
	return int(info[unix.SK_MEMINFO_RMEM_ALLOC]), int(max(info[unix.SK_MEMINFO_WMEM_QUEUED], info[unix.SK_MEMINFO_WMEM_ALLOC]))
}

// narrowOutput and clampWindow fail only on a Unix socket, whose buffers never grow.
func narrowOutput(socket int32) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, narrowUnsent)
}

func clampWindow(socket int32, size int) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, size)
}
