package proxy

import (
	"fmt"
	"net/netip"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// sharedLists is the supervisor's compiled table, mapped in place. The zero value holds nothing.
type sharedLists struct {
	table *lists.Table
	roles lists.Roles
}

// mapLists leaves the unmapping to the garbage collector, so that readers need no lock.
func mapLists(passed *ipc.Lists) (*sharedLists, error) {
	file, err := passed.Table.File()
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("cannot map the address lists: %w", err)
	}
	mapped := &sharedLists{roles: passed.Roles}
	runtime.AddCleanup(mapped, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	mapped.table, err = lists.Load(memory)
	return mapped, err
}

func (s *sharedLists) lookUp(address netip.Addr) lists.Set {
	set := s.table.Lookup(address)
	runtime.KeepAlive(s)
	return set
}
