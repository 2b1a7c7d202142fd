package verbs

import (
	"errors"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// Domain is a protection domain, and the owner of all that is made in it. A peer can
// reach only the regions in its queue pair's domain, so give peers that must be kept apart one each.
type Domain struct {
	device *openDevice

	// mu is held to make or destroy a member. It comes before every other lock.
	mu      sync.Mutex
	handle  uintptr
	members [stages]map[member]struct{}
}

// member is something that a domain owns.
type member interface {
	// destroy is called with the domain's lock. After an error it may be called again.
	destroy() error
}

// Members are destroyed in this order, since each may need those after it.
const (
	stagePairs = iota
	stageSharedQueues
	stageCompletionQueues
	stageRegions
	stages
)

func newDomain(context uintptr) (*Domain, error) {
	device, err := acquireDevice(context)
	if err != nil {
		return nil, err
	}
	d := &Domain{device: device}
	if d.handle, err = ibvAllocPD.create(context); err != nil {
		device.release()
		return nil, err
	}
	for stage := range d.members {
		d.members[stage] = map[member]struct{}{}
	}
	return d, nil
}

// Device describes the device that the domain is on.
func (d *Domain) Device() Device { return d.device.Device }

// Close destroys the queue pairs, shared receive queues, completion queues and regions,
// in that order, and then the domain. It goes on after a failure, and returns them all.
func (d *Domain) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.handle == 0 {
		return nil
	}
	var failures error
	for stage, members := range d.members {
		for m := range members {
			failures = errors.Join(failures, d.removeLocked(stage, m))
		}
	}
	if err := destroyed(ibvDeallocPD.do(d.handle)); err != nil {
		return errors.Join(failures, err)
	}
	d.handle = 0
	d.device.release()
	return failures
}

// add makes a member with the domain's lock held.
func add[M member](d *Domain, stage int, create func() (M, error)) (none M, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.handle == 0 {
		return none, net.ErrClosed
	}
	m, err := create()
	if err != nil {
		return none, explainPinning(err)
	}
	d.members[stage][m] = struct{}{}
	return m, nil
}

func (d *Domain) remove(stage int, m member) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.removeLocked(stage, m)
}

func (d *Domain) removeLocked(stage int, m member) error {
	if !d.owns(stage, m) {
		return nil
	}
	if err := m.destroy(); err != nil {
		return err
	}
	delete(d.members[stage], m)
	return nil
}

func (d *Domain) owns(stage int, m member) bool {
	_, ok := d.members[stage][m]
	return ok
}

// destroyed forgives EIO, with which the kernel says that it destroyed the object when the device went.
func destroyed(err error) error {
	if errors.Is(err, unix.EIO) {
		return nil
	}
	return err
}

func checkRange(name string, value, least, most int) error {
	if value < least || value > most {
		return invalid("%s is %d, and must be from %d to %d", name, value, least, most)
	}
	return nil
}
