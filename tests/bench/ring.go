package main

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What the floor uses of linux/io_uring.h.
const (
	setupSubmitAll          = 1 << 7
	setupCooperativeTaskRun = 1 << 8
	enterGetEvents          = 1 << 0
	offsetSubmissions       = 0x10000000
	opcodeSend              = 26
	opcodeReceive           = 27
)

type ringParameters struct {
	submissions, completions, flags uint32
	_                               [7]uint32
	submit                          struct{ _, tail, _, _, _, _, array, _, _, _ uint32 }
	complete                        struct{ head, tail, _, _, _, entries, _, _, _, _ uint32 }
}

type submission struct {
	opcode               uint8
	socket               int32
	_, address           uint64
	length, messageFlags uint32
	tag                  uint64
	_                    [3]uint64
}

type completion struct {
	tag       uint64
	result, _ int32
}

// ring is the floor's own io_uring. If it were the engine's, a cost added there would raise the floor too.
type ring struct {
	descriptor                             uintptr
	submissions                            []submission
	completions                            []completion
	submitTail, completeHead, completeTail *atomic.Uint32
	added                                  uint32 // since the ring began
}

func newRing(size int) (*ring, error) {
	setup := ringParameters{flags: setupSubmitAll | setupCooperativeTaskRun}
	descriptor, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(size), uintptr(unsafe.Pointer(&setup)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	share := func(offset int64, length uint32) ([]byte, error) {
		return unix.Mmap(int(descriptor), offset, int(length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	}
	queues, queuesErr := share(0, setup.submit.array+4*setup.submissions) // That array comes last.
	entries, entriesErr := share(offsetSubmissions, setup.submissions*uint32(unsafe.Sizeof(submission{})))
	if err := errors.Join(queuesErr, entriesErr); err != nil {
		return nil, err
	}
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&queues[offset])) }
	for i := range setup.submissions {
		word(setup.submit.array + 4*i).Store(i)
	}
	return &ring{
		descriptor:  descriptor,
		submissions: unsafe.Slice((*submission)(unsafe.Pointer(&entries[0])), setup.submissions),
		completions: unsafe.Slice((*completion)(unsafe.Pointer(&queues[setup.complete.entries])), setup.completions),
		submitTail:  word(setup.submit.tail), completeHead: word(setup.complete.head), completeTail: word(setup.complete.tail),
	}, nil
}

// add queues an operation that will not wait. Its bytes must not lie on a stack.
func (r *ring) add(opcode uint8, socket int32, bytes []byte, tag int) {
	r.submissions[r.added&uint32(len(r.submissions)-1)] = submission{
		opcode: opcode, socket: socket, address: uint64(uintptr(unsafe.Pointer(&bytes[0]))), length: uint32(len(bytes)),
		messageFlags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL, tag: uint64(tag),
	}
	r.added++
}

// run performs what was added, and stores each result at its tag.
func (r *ring) run(results []int32) error {
	r.submitTail.Store(r.added)
	head := r.completeHead.Load()
	for count := uintptr(r.added - head); r.completeTail.Load() != r.added; {
		_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.descriptor, count, count, enterGetEvents, 0, 0)
		if errno != 0 && errno != unix.EINTR {
			return os.NewSyscallError("io_uring_enter", errno)
		}
	}
	for ; head != r.added; head++ {
		done := &r.completions[head&uint32(len(r.completions)-1)]
		results[done.tag] = done.result
	}
	r.completeHead.Store(head)
	return nil
}
