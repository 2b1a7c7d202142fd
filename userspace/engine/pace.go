package engine

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// period is the span over which a worker judges its traffic.
	period = instant(time.Millisecond)
	// denseTurns is how many turns of a period must bring events before dozing pays.
	denseTurns = 4
	// crowd is how many different clients a period must hear from before gathering pays. Fewer may be
	// waiting on the worker in a closed loop, which a pause would slow down.
	crowd = 20
	// gatherTime is stretched by the kernel's timer slack, which is 50 µs by default.
	gatherTime = 50 * time.Microsecond
)

// A pace is what the loop remembers of its traffic in order to choose how to wait. Waking for each
// event costs nearly twice as much as taking them in batches.
type pace struct {
	start          instant // of this period
	serial         uint32  // of this period
	turns, clients int     // in this period
	dense, crowded bool    // of the last period
}

// advance starts a new period if one is due.
func (p *pace) advance(moment instant) {
	if elapsed := moment - p.start; elapsed >= period {
		reaches := func(count, least int) bool { return instant(count)*period/elapsed >= instant(least) }
		*p = pace{start: moment, serial: p.serial + 1, dense: reaches(p.turns, denseTurns), crowded: reaches(p.clients, crowd)}
	}
}

// hear counts a client once in each period.
func (p *pace) hear(c *Conn) {
	if c.accepted && c.heard != p.serial {
		c.heard = p.serial
		p.clients++
	}
}

// pause keeps the processor, because Go's timers cannot sleep so briefly. A signal only shortens it.
func pause(length time.Duration) {
	span := unix.NsecToTimespec(int64(length))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
}
