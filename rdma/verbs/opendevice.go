package verbs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// openDevice is librdmacm's context for a device, shared by the domains on it.
// One goroutine reads its asynchronous events for as long as there is a domain.
type openDevice struct {
	Device
	handle  uintptr
	list    uintptr // while it is held, librdmacm keeps handle open
	events  *waiter
	domains int // guarded by openDevices

	watchers sync.Map // a C object's address → func(error)
}

var openDevices = struct {
	sync.Mutex
	byHandle map[uintptr]*openDevice
}{byHandle: map[uintptr]*openDevice{}}

func acquireDevice(handle uintptr) (*openDevice, error) {
	openDevices.Lock()
	defer openDevices.Unlock()
	d := openDevices.byHandle[handle]
	if d == nil {
		var err error
		if d, err = newOpenDevice(handle); err != nil {
			return nil, err
		}
		openDevices.byHandle[handle] = d
	}
	d.domains++
	return d, nil
}

func newOpenDevice(handle uintptr) (d *openDevice, err error) {
	d = &openDevice{handle: handle}
	if d.Device, err = describe(handle); err != nil {
		return nil, err
	}
	var count int32
	if d.list, err = rdmaGetDevices.create(uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	if slices.Contains(unsafe.Slice(at[uintptr](d.list), count), handle) {
		d.events, err = newWaiter(d.context().asyncFD)
	} else {
		err = ErrDeviceRemoved
	}
	if err != nil {
		rdmaFreeDevices.call(d.list)
		return nil, err
	}
	go d.watch()
	return d, nil
}

func (d *openDevice) release() {
	openDevices.Lock()
	defer openDevices.Unlock()
	if d.domains--; d.domains > 0 {
		return
	}
	delete(openDevices.byHandle, d.handle)
	d.events.close()
	rdmaFreeDevices.call(d.list)
	forgetRemovedDevices()
}

func (d *openDevice) context() *ibvContext { return at[ibvContext](d.handle) }

func (d *openDevice) watch() {
	ctx := context.Background()
	_ = d.events.enter(ctx) // ctx never ends
	defer d.events.leave()
	_ = d.events.until(ctx, d.readEvents) // ends with the device, one way or the other
}

func (d *openDevice) readEvents(uintptr) (finished bool) {
	for {
		var event ibvAsyncEvent
		switch err := ibvGetAsyncEvent.do(d.handle, uintptr(unsafe.Pointer(&event))); {
		case errors.Is(err, unix.EAGAIN):
			return false
		case err != nil:
			d.fail()
			return true
		}
		d.dispatch(event)
		// Destroying the object waits for this, so its address cannot have been reused.
		ibvAckAsyncEvent.call(uintptr(unsafe.Pointer(&event)))
	}
}

var faults = map[int32]error{
	ibvEventCQErr:       errors.New("the completion queue overflowed"),
	ibvEventQPFatal:     errors.New("the queue pair has failed"),
	ibvEventQPReqErr:    errors.New("the peer sent an invalid request"),
	ibvEventQPAccessErr: errors.New("the peer reached for memory that it may not use"),
}

func (d *openDevice) dispatch(event ibvAsyncEvent) {
	if event.eventType == ibvEventDeviceFatal {
		d.fail()
	} else if fault := faults[event.eventType]; fault != nil {
		if watcher, ok := d.watchers.Load(event.element); ok {
			watcher.(func(error))(fault)
		}
	}
}

func (d *openDevice) fail() {
	for _, watcher := range d.watchers.Range {
		watcher.(func(error))(ErrDeviceRemoved)
	}
}

// fault keeps the first error that the device reported for an object.
type fault struct{ first atomic.Pointer[error] }

func (f *fault) set(err error) { f.first.CompareAndSwap(nil, &err) }

func (f *fault) get() error {
	if err := f.first.Load(); err != nil {
		return *err
	}
	return nil
}
