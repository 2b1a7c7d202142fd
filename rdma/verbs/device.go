package verbs

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Device describes an RDMA device and its limits.
type Device struct {
	Name           string
	MaxRegionSize  uint64
	MaxQueueDepth  int
	MaxSegments    int
	MaxCompletions int
	Atomics        bool
}

// Devices lists the machine's RDMA devices. With none, it returns [ErrNoDevice].
func Devices() ([]Device, error) {
	if err := load(); err != nil {
		return nil, err
	}
	var count int32
	list, err := rdmaGetDevices.create(uintptr(unsafe.Pointer(&count)))
	if err == nil {
		defer rdmaFreeDevices.call(list)
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: %s", ErrNoDevice, deviceFix)
	}
	devices := make([]Device, count)
	for i, handle := range unsafe.Slice(at[uintptr](list), count) {
		if devices[i], err = describe(handle); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func describe(handle uintptr) (Device, error) {
	var attributes ibvDeviceAttr
	err := ibvQueryDevice.do(handle, uintptr(unsafe.Pointer(&attributes)))
	return Device{
		Name:           unix.ByteSliceToString(at[ibvDevice](at[ibvContext](handle).device).name[:]),
		MaxRegionSize:  attributes.maxMRSize,
		MaxQueueDepth:  int(attributes.maxQPWR),
		MaxSegments:    int(attributes.maxSGE),
		MaxCompletions: int(attributes.maxCQE),
		Atomics:        attributes.atomicCap != 0,
	}, err
}

// forgetRemovedDevices has librdmacm close the devices that are gone, which it does only while
// listing, and only if another device is left. The kernel may be waiting for that to finish a removal.
func forgetRemovedDevices() {
	if list, err := rdmaGetDevices.create(0); err == nil {
		rdmaFreeDevices.call(list)
	}
}
