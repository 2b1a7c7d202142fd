package verbs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Access says what a peer may do with a region. This side may always read and write it.
type Access uint32

const (
	LocalOnly    Access = 0
	RemoteWrite  Access = 1 << 1
	RemoteRead   Access = 1 << 2
	RemoteAtomic Access = 1 << 3
)

// Region is registered memory.
type Region struct {
	domain  *Domain
	handle  uintptr
	memory  []byte // nil for a dma-buf
	address uint64
	size    int
	lkey    uint32
	rkey    uint32
	posted  atomic.Int64 // segments that a device may be using; regionClosed once closed
}

const regionClosed = math.MinInt64

// Segment is a part of a local region.
type Segment struct {
	Region         *Region
	Offset, Length int
}

// Remote is a part of a peer's region.
type Remote struct {
	Address uint64
	Key     uint32
	Length  int
}

// Allocate maps and registers size bytes of zeros, aligned to a page. They count against the memlock limit.
func (d *Domain) Allocate(size int, access Access) (*Region, error) {
	return add(d, stageRegions, func() (*Region, error) {
		if err := d.checkRegion(size, access); err != nil {
			return nil, err
		}
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return nil, os.NewSyscallError("mmap", err)
		}
		address := addressOf(&memory[0])
		handle, err := ibvRegMR.create(d.handle, address, uintptr(size), uintptr(access|ibvAccessLocalWrite))
		if err != nil {
			return nil, errors.Join(err, unix.Munmap(memory))
		}
		return d.newRegion(handle, memory, uint64(address), size), nil
	})
}

// RegisterDMABuf registers size bytes of a dma-buf, such as a GPU's memory, from offset on.
// The caller still owns the descriptor. Where rdma-core or the device cannot do this, the
// error matches [errors.ErrUnsupported]. Only that refusal is tested.
func (d *Domain) RegisterDMABuf(descriptor int, offset uint64, size int, access Access) (*Region, error) {
	return add(d, stageRegions, func() (*Region, error) {
		if err := d.checkRegion(size, access); err != nil {
			return nil, err
		}
		if descriptor < 0 || offset > math.MaxUint64-uint64(size) {
			return nil, invalid("descriptor %d has no %d bytes at offset %d", descriptor, size, offset)
		}
		if ibvRegDMABufMR.address == 0 {
			return nil, fmt.Errorf("dma-buf needs a newer rdma-core: %w", errors.ErrUnsupported)
		}
		// The address must lie as far into a page as the offset does, so the offset serves as both.
		handle, err := ibvRegDMABufMR.create(d.handle, uintptr(offset), uintptr(size), uintptr(offset),
			uintptr(descriptor), uintptr(access|ibvAccessLocalWrite))
		if err != nil {
			return nil, fmt.Errorf("%s cannot register the dma-buf: %w", d.device.Name, err)
		}
		return d.newRegion(handle, nil, offset, size), nil
	})
}

func (d *Domain) checkRegion(size int, access Access) error {
	if access&^(RemoteWrite|RemoteRead|RemoteAtomic) != 0 {
		return invalid("unknown access %#x", uint32(access))
	}
	return checkRange("the region's size", size, 1, int(min(d.device.MaxRegionSize, math.MaxInt)))
}

func (d *Domain) newRegion(handle uintptr, memory []byte, address uint64, size int) *Region {
	keys := at[ibvMR](handle)
	return &Region{domain: d, handle: handle, memory: memory, address: address, size: size, lkey: keys.lkey, rkey: keys.rkey}
}

// Bytes returns the memory, or nil for a dma-buf. Touching it after Close crashes the program.
func (r *Region) Bytes() []byte { return r.memory }

// Segment names a part of the region. Its bounds are checked when it is posted.
func (r *Region) Segment(offset, length int) Segment { return Segment{r, offset, length} }

// Remote returns what a peer needs to reach the region.
func (r *Region) Remote() Remote { return Remote{r.address, r.rkey, r.size} }

// Slice returns a part of r. A part that is not inside r is refused when it is posted.
func (r Remote) Slice(offset, length int) Remote {
	if !inside(offset, length, r.Length) || r.wraps() {
		return Remote{Length: -1}
	}
	return Remote{r.Address + uint64(offset), r.Key, length}
}

func (r Remote) wraps() bool { return r.Address+uint64(r.Length) < r.Address }

func inside(offset, length, size int) bool {
	return offset >= 0 && length >= 0 && offset <= size && length <= size-offset
}

// Close deregisters and unmaps the region. It fails with [ErrBusy] while a posted request names it.
func (r *Region) Close() error { return r.domain.remove(stageRegions, r) }

func (r *Region) destroy() error {
	if !r.posted.CompareAndSwap(0, regionClosed) && r.posted.Load() >= 0 {
		return fmt.Errorf("the region is %w by a posted request", ErrBusy)
	}
	if err := destroyed(ibvDeregMR.do(r.handle)); err != nil {
		return err
	}
	if r.memory != nil {
		_ = unix.Munmap(r.memory) // a whole mapping of our own cannot be refused
	}
	return nil
}

// hold keeps the region open until release. It reports false if it is too late.
func (r *Region) hold() bool { return r.posted.Add(1) > 0 }

func (r *Region) release() { r.posted.Add(-1) }
