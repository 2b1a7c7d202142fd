package descriptors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A process has one table of descriptors, and the kernel hands out the lowest free number. So a new
// descriptor's number says how many are in use at least, with nothing counted.

const (
	// patience is how long a client's work waits for a descriptor.
	patience = 5 * time.Second
	// pollInterval is how often the first in line look for one.
	pollInterval = 10 * time.Millisecond
	// abreast is how many do so. Under load each takes a while to be scheduled.
	abreast = 64
)

var (
	alarmAt, ceiling atomic.Int64 // zero until Guard is called
	tight            atomic.Bool
	alarms           = make(chan struct{}, 1)
	turnstile        = make(chan struct{}, abreast)
	waiting          atomic.Int64

	errReserved = fmt.Errorf("the remaining descriptors are kept for the control path: %w", unix.EMFILE)
)

// Limit returns how many descriptors the process may have.
func Limit() int {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it fails only for an unknown resource
	return int(min(files.Cur, math.MaxInt32))
}

// Guard has Await keep all from the number reserved on, and an alarm sound once watched are in use.
func Guard(watched, reserved int) {
	alarmAt.Store(int64(max(watched, 1)))
	ceiling.Store(int64(reserved))
}

// Alarms tells when descriptors become tight, and of each caller that finds none.
func Alarms() <-chan struct{} { return alarms }

// Tight reports whether an alarm has sounded since Relax.
func Tight() bool { return tight.Load() }

// Relax says that there are plenty again.
func Relax() { tight.Store(false) }

// Waiting returns how many callers of Await have no descriptor yet.
func Waiting() int { return int(waiting.Load()) }

// Opened is told of each descriptor that is opened for a client.
func Opened(descriptor int) {
	if mark := alarmAt.Load(); mark > 0 && int64(descriptor) >= mark && !tight.Load() {
		sound()
	}
}

func sound() {
	tight.Store(true)
	select {
	case alarms <- struct{}{}:
	default:
	}
}

// Admit is Await for what can be put off, such as a new connection, which waits in the kernel. It never
// stands in line, where a flood would hold it up, but leaves the last descriptors to those that do.
func Admit() error {
	if most := ceiling.Load(); tight.Load() && lowestFree() >= most-most/40 {
		sound()
		return errReserved
	}
	return nil
}

// Await comes before a descriptor is opened for a client, and returns once one is free outside the
// reserve. Callers are served in order. It fails with an error that Exhausted knows, or ctx's if that
// is cancelled.
func Await(ctx context.Context) error {
	if !tight.Load() || waiting.Load() == 0 && lowestFree() < ceiling.Load() {
		return nil
	}
	return waitInLine(ctx)
}

func waitInLine(ctx context.Context) error {
	waiting.Add(1)
	defer waiting.Add(-1)
	sound()
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case turnstile <- struct{}{}:
		defer func() { <-turnstile }()
		for ; wait.Err() == nil; time.Sleep(pollInterval) {
			if lowestFree() < ceiling.Load() {
				return nil
			}
		}
	case <-wait.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return errReserved // also for a deadline, which must not pass for a server's silence
}

func lowestFree() int64 {
	lowest, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return math.MaxInt64
	}
	unix.Close(lowest)
	return int64(lowest)
}
