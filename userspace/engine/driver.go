package engine

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/engine/internal/uring"
)

// A Driver names the way that workers send and receive. With each, epoll tells which sockets are ready.
type Driver string

const (
	// Auto is IOUring where the kernel allows it, and Epoll elsewhere.
	Auto Driver = "auto"
	// IOUring makes one system call for each batch. New fails where it is not available.
	IOUring Driver = "io_uring"
	// Epoll makes one system call for each operation.
	Epoll Driver = "epoll"
)

const ringSize = 1024

// A driver performs one worker's batches.
type driver struct {
	engine *Engine
	ring   *uring.Ring // nil for plain system calls
}

func newDriver(e *Engine) (driver, error) {
	if e.options.Driver == Epoll {
		return driver{engine: e}, nil
	}
	ring, err := uring.New(ringSize)
	if err != nil {
		if e.options.Driver == IOUring {
			return driver{}, fmt.Errorf("%w: allow io_uring, or choose the driver auto or epoll", err)
		}
		e.noteFallback(err)
	}
	return driver{engine: e, ring: ring}, nil
}

// run performs each operation exactly once, even if the ring fails midway.
func (d *driver) run(operations []uring.Operation) {
	if d.ring != nil && len(operations) > 1 { // A lone one costs less as a plain system call.
		done, err := d.ring.Run(operations)
		if err == nil {
			return
		}
		d.close()
		d.engine.noteFallback(err)
		operations = operations[done:]
	}
	for i := range operations {
		operations[i].Result = perform(&operations[i])
	}
}

func perform(operation *uring.Operation) int32 {
	call := uintptr(unix.SYS_RECVFROM)
	if operation.Send {
		call = unix.SYS_SENDTO
	}
	n, _, errno := unix.RawSyscall6(call, uintptr(operation.Socket),
		uintptr(unsafe.Pointer(unsafe.SliceData(operation.Bytes))), uintptr(len(operation.Bytes)), uintptr(operation.Flags()), 0, 0)
	if errno != 0 {
		return -int32(errno)
	}
	return int32(n)
}

func (d *driver) close() {
	if d.ring != nil {
		d.ring.Close()
		d.ring = nil
	}
}

// noteFallback keeps and logs the first reason.
func (e *Engine) noteFallback(cause error) {
	if reason := cause.Error(); e.fallback.CompareAndSwap(nil, &reason) {
		e.options.Logger.Warn("io_uring is not available; using epoll", "reason", reason)
	}
}
