package verbs

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// waiter sleeps in Go's poller on a descriptor that rdma-core owns.
type waiter struct {
	file *os.File // a duplicate, so that each side closes its own
	raw  syscall.RawConn

	// Holding turn's one token gives the right to sleep, and guards the fields below.
	turn    chan struct{}
	watched <-chan struct{} // the last context stays watched, so that reusing it allocates nothing
	unwatch func() bool
}

func newWaiter(descriptor int32) (*waiter, error) {
	if err := unix.SetNonblock(int(descriptor), true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	duplicate, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	w := &waiter{file: os.NewFile(uintptr(duplicate), "rdma"), turn: make(chan struct{}, 1)}
	w.raw, _ = w.file.SyscallConn() // fails only for a nil file
	return w, nil
}

// enter waits for the turn, which leave gives back.
func (w *waiter) enter(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *waiter) leave() { <-w.turn }

// until tries ready now, and after each wake-up, until it is true. The caller has the turn.
func (w *waiter) until(ctx context.Context, ready func(uintptr) bool) error {
	if done := ctx.Done(); done != w.watched {
		w.stopWatching()
		if w.watched = done; done != nil {
			w.unwatch = context.AfterFunc(ctx, w.wake)
		}
	}
	for ctx.Err() == nil {
		switch err := w.raw.Read(ready); {
		case err == nil:
			return nil
		case !errors.Is(err, os.ErrDeadlineExceeded), w.file.SetReadDeadline(time.Time{}) != nil:
			return net.ErrClosed
		}
	}
	return ctx.Err()
}

// wake makes the sleeper look again.
func (w *waiter) wake() { _ = w.file.SetReadDeadline(time.Unix(1, 0)) } // a closed file has no sleeper

func (w *waiter) stopWatching() {
	if w.unwatch != nil {
		w.unwatch()
	}
	w.watched, w.unwatch = nil, nil
}

// close returns once the sleeper has left, so the caller must hold no lock that ready takes.
func (w *waiter) close() {
	w.file.Close()
	w.turn <- struct{}{}
	defer w.leave()
	w.stopWatching()
}
