// Package loads is the engine's view of the array of worker loads that bpf/reuseport.c reads.
package loads

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
)

// A slot is struct worker_load. The rest of its cache line is the kernel's.
type slot struct {
	open, accepted atomic.Uint32
	_              [56]byte
}

// A Table is the array, mapped into this process. Writing to it needs no privilege and no system call.
type Table struct {
	memory []byte
	slots  *[capacity.Workers]slot
}

// Map maps the array's descriptor, which the caller may then close.
func Map(array *os.File) (*Table, error) {
	const size = int(unsafe.Sizeof([capacity.Workers]slot{}))
	memory, err := unix.Mmap(int(array.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the workers' loads: %w", err)
	}
	return &Table{memory: memory, slots: (*[capacity.Workers]slot)(unsafe.Pointer(&memory[0]))}, nil
}

// Publish says how many client connections a worker has now. It must hear of every change, in order,
// since it counts each rise as that many accepted.
func (t *Table) Publish(worker, connections int) {
	s, open := &t.slots[worker], uint32(connections)
	if before := s.open.Swap(open); open > before {
		s.accepted.Add(open - before)
	}
}

// Close unmaps the table, if there is one. Nobody may publish any more.
func (t *Table) Close() {
	if t != nil {
		_ = unix.Munmap(t.memory)
	}
}
