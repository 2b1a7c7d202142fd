package verbs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// identifier is an rdma_cm_id with an event channel to itself: what listeners and endpoints share.
type identifier struct {
	waiter *waiter

	mu      sync.Mutex
	channel uintptr
	id      uintptr // 0 once closed
	ended   error   // why no more events are to be expected
}

// event is a copy of what the connection manager reported.
type event struct {
	id           uintptr
	kind, status int32
	privateData  []byte
}

func (i *identifier) openChannel() (err error) {
	if err := load(); err != nil {
		return err
	}
	if i.channel, err = rdmaCreateEventChannel.create(); err != nil {
		if errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOSYS) {
			return fmt.Errorf("%w: %s", ErrNoDevice, deviceFix)
		}
		return fmt.Errorf("opening /dev/infiniband/rdma_cm: %w", err)
	}
	if i.waiter, err = newWaiter(at[rdmaEventChannel](i.channel).fd); err != nil {
		rdmaDestroyEventChannel.call(i.channel)
	}
	return err
}

func (i *identifier) closeChannel() {
	i.waiter.close()
	rdmaDestroyEventChannel.call(i.channel)
}

func (i *identifier) open() error {
	if err := i.openChannel(); err != nil {
		return err
	}
	err := rdmaCreateID.do(i.channel, uintptr(unsafe.Pointer(&i.id)), 0, rdmaPortSpaceTCP)
	if err != nil {
		i.closeChannel()
	}
	return err
}

func (i *identifier) withID(use func(id uintptr) error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.id == 0 {
		return net.ErrClosed
	}
	return use(i.id)
}

// await passes events to handle, with the lock held, until it reports true or the identifier has ended.
func (i *identifier) await(ctx context.Context, handle func(event) bool) error {
	if err := i.waiter.enter(ctx); err != nil {
		return err
	}
	defer i.waiter.leave()
	var failure error
	err := i.waiter.until(ctx, func(uintptr) bool {
		var drained bool
		failure = i.withID(func(uintptr) error {
			for i.ended == nil {
				e, err := i.nextEvent()
				if drained = errors.Is(err, unix.EAGAIN); err != nil {
					return err
				}
				if e.kind == cmDeviceRemoval {
					i.ended = ErrDeviceRemoved
				} else if handle(e) {
					return nil
				}
			}
			return i.ended
		})
		return !drained
	})
	if err != nil {
		return err
	}
	return failure
}

func (i *identifier) nextEvent() (event, error) {
	var address uintptr
	if err := rdmaGetCMEvent.do(i.channel, uintptr(unsafe.Pointer(&address))); err != nil {
		return event{}, err
	}
	defer rdmaAckCMEvent.call(address)
	raw := at[rdmaCMEvent](address)
	e := event{id: raw.id, kind: raw.event, status: raw.status}
	if raw.conn.privateData != 0 {
		e.privateData = bytes.Clone(unsafe.Slice(at[byte](raw.conn.privateData), raw.conn.privateDataLen))
	}
	return e, nil
}

// close destroys the identifier, unless check, which runs with the lock, objects.
func (i *identifier) close(check func(id uintptr) error) error {
	var id uintptr
	err := i.withID(func(open uintptr) error {
		err := check(open)
		if err == nil {
			id, i.id = open, 0
		}
		return err
	})
	if errors.Is(err, net.ErrClosed) {
		return nil
	} else if err != nil {
		return err
	}
	err = rdmaDestroyID.do(id)
	i.closeChannel()
	if errors.Is(i.ended, ErrDeviceRemoved) {
		forgetRemovedDevices()
	}
	return err
}
