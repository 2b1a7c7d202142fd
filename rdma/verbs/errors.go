package verbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Errors arrive wrapped, with the details and the fix. Test for them with [errors.Is].
var (
	ErrNoLibrary     = errors.New("rdma-core is not available")
	ErrNoDevice      = errors.New("no RDMA device")
	ErrLockedMemory  = errors.New("too little lockable memory")
	ErrDeviceRemoved = errors.New("the RDMA device was removed or has failed")
	ErrDisconnected  = errors.New("the RDMA connection has ended")
	ErrInvalid       = errors.New("invalid RDMA request")
	ErrQueueFull     = errors.New("the work queue is full")
	ErrBusy          = errors.New("still in use")
)

// RejectedError says that the peer refused a connection, or that nothing listens there.
// It matches [unix.ECONNREFUSED].
type RejectedError struct {
	Reason      int    // the transport's code: 8 is no listener, 28 is [Endpoint.Reject]
	PrivateData []byte // padded with zeros
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("connection refused (RDMA reason %d)", e.Reason)
}

func (e *RejectedError) Unwrap() error { return unix.ECONNREFUSED }

func invalid(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, arguments...))
}

const deviceFix = "install ibverbs-providers, load rdma_ucm and the card's driver, " +
	"or add Soft-RoCE with `rdma link add rxe0 type rxe netdev INTERFACE`"

// explainAddress names the usual reason why an address cannot be used.
func explainAddress(address fmt.Stringer, err error) error {
	if errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("%w serves %s: %s", ErrNoDevice, address, deviceFix)
	}
	return err
}

// explainPinning names the usual reason why a call that pins memory fails.
func explainPinning(err error) error {
	var limit unix.Rlimit
	refused := errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM)
	if !refused || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("%w: the memlock limit is %d KiB; raise it with `ulimit -l` or systemd's LimitMEMLOCK (%w)",
		ErrLockedMemory, limit.Cur>>10, err)
}
