// Package uring performs a batch of socket sends and receives with one system call. No operation
// waits for its socket, so nothing stays in the kernel between batches.
package uring

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Operation is one send or receive.
type Operation struct {
	// Bytes is not empty, and lies on the heap: stacks move.
	Bytes  []byte
	Socket int32
	// Result is the count of bytes moved, or a negated errno.
	Result int32
	Send   bool
	// More lets a send's last segment wait for what follows.
	More bool
}

// Flags returns the operation's message flags.
func (o *Operation) Flags() uint32 {
	if o.More {
		return unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL | unix.MSG_MORE
	}
	return unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
}

// A Ring is driven by one goroutine at a time.
type Ring struct {
	descriptor              int
	ringMemory, entryMemory []byte
	submissions             []submission
	completions             []completion
	submitTail              *atomic.Uint32
	resultHead, resultTail  *atomic.Uint32
}

// New sets up a ring that takes size operations in each system call.
func New(size uint32) (*Ring, error) {
	setup := parameters{flags: setupSubmitAll | setupCooperativeTaskRun}
	descriptor, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(size), uintptr(unsafe.Pointer(&setup)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	r := &Ring{descriptor: int(descriptor)}
	err := r.mapMemory(&setup)
	if err == nil {
		_, err = r.enter(0, 0) // A filter may allow the one call and forbid the other.
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// mapMemory maps both queues at once, as every kernel that accepts our flags allows.
func (r *Ring) mapMemory(setup *parameters) (err error) {
	const protection, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(setup.submit.array+setup.submissions*4,
		setup.result.entries+setup.completions*uint32(unsafe.Sizeof(completion{})))
	if r.ringMemory, err = unix.Mmap(r.descriptor, offsetRings, int(size), protection, flags); err != nil {
		return os.NewSyscallError("mmap of io_uring", err)
	}
	size = setup.submissions * uint32(unsafe.Sizeof(submission{}))
	if r.entryMemory, err = unix.Mmap(r.descriptor, offsetSubmissions, int(size), protection, flags); err != nil {
		return os.NewSyscallError("mmap of io_uring", err)
	}
	r.submissions = unsafe.Slice(at[submission](r.entryMemory, 0), setup.submissions)
	r.completions = unsafe.Slice(at[completion](r.ringMemory, setup.result.entries), setup.completions)
	r.submitTail = at[atomic.Uint32](r.ringMemory, setup.submit.tail)
	r.resultHead = at[atomic.Uint32](r.ringMemory, setup.result.head)
	r.resultTail = at[atomic.Uint32](r.ringMemory, setup.result.tail)
	order := unsafe.Slice(at[uint32](r.ringMemory, setup.submit.array), setup.submissions)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

// Run performs the operations and sets their results. After an error the first done of them have
// been performed and the others have not, and the ring is fit only for Close.
func (r *Ring) Run(operations []Operation) (done int, err error) {
	for done < len(operations) && err == nil {
		var n int
		n, err = r.runBatch(operations[done:min(done+len(r.submissions), len(operations))])
		done += n
	}
	return done, err
}

func (r *Ring) runBatch(batch []Operation) (submitted int, err error) {
	r.push(batch)
	completed := 0
	for completed < len(batch) && err == nil {
		var n int
		n, err = r.enter(len(batch)-submitted, len(batch)-completed)
		submitted += n
		completed += r.reap(batch)
	}
	// Even a failed ring owns the bytes of what it took, until it reports on them.
	for completed < submitted {
		runtime.Gosched()
		_, _ = r.enter(0, submitted-completed)
		completed += r.reap(batch)
	}
	return submitted, err
}

func (r *Ring) push(batch []Operation) {
	tail, mask := r.submitTail.Load(), uint32(len(r.submissions)-1)
	for i := range batch {
		operation, entry := &batch[i], &r.submissions[tail&mask]
		entry.opcode = opcodeReceive
		if operation.Send {
			entry.opcode = opcodeSend
		}
		entry.descriptor = operation.Socket
		entry.address = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(operation.Bytes))))
		entry.length = uint32(len(operation.Bytes))
		entry.messageFlags = operation.Flags()
		entry.userData = uint64(i)
		tail++
	}
	r.submitTail.Store(tail)
}

// enter is a raw system call, because the operations complete as they are submitted.
func (r *Ring) enter(submit, await int) (submitted int, err error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER,
		uintptr(r.descriptor), uintptr(submit), uintptr(await), enterGetEvents, 0, 0)
	switch {
	case errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, os.NewSyscallError("io_uring_enter", errno)
	case submit > 0 && n == 0:
		return 0, errors.New("io_uring_enter: the kernel took no operation")
	}
	return int(n), nil
}

func (r *Ring) reap(batch []Operation) int {
	head, tail, mask := r.resultHead.Load(), r.resultTail.Load(), uint32(len(r.completions)-1)
	for i := head; i != tail; i++ {
		entry := &r.completions[i&mask]
		batch[entry.userData].Result = entry.result
	}
	r.resultHead.Store(tail)
	return int(tail - head)
}

// Close frees the ring.
func (r *Ring) Close() {
	_ = unix.Munmap(r.entryMemory)
	_ = unix.Munmap(r.ringMemory)
	_ = unix.Close(r.descriptor)
}
