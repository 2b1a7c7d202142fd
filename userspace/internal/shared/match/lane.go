package match

import (
	"hash/maphash"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

// Go runs each goroutine that is ready before it looks at the network again, so a client that has a
// hundred costly requests ready holds up everybody for the sum of them. Such requests therefore take
// turns in a lane, which hands the processor to all other work after each slice.

const (
	// freeSteps is the matching that a request gets outside a lane. A step is one byte against one
	// instruction of a regular expression, and takes about stepTime at worst.
	freeSteps = 16 << 10
	stepTime  = 10 * time.Nanosecond
	// slice is how long a lane works between two pauses.
	slice = 200 * time.Microsecond
)

// lanes belong to the process, as its processors do. A worker has one.
var (
	lanes    [256]lane
	gateSeed = maphash.MakeSeed()
)

type lane struct {
	// gates let one request of each client at a time ask for the turn, so that clients get equal shares.
	gates [256]sync.Mutex

	turn   sync.Mutex // guards what follows
	since  time.Time  // when worked was last brought up to date
	worked time.Duration
	bell   syscall.RawConn // nil until the first pause
}

// A Sender is who waits for the outcome of a match.
type Sender interface {
	// Err is not nil once the sender has gone.
	Err() error
}

// effort is what matching has cost one request.
type effort struct {
	steps     int
	lane      *lane // nil unless the request holds its turn
	gate      *sync.Mutex
	abandoned bool
}

// spend counts steps that are about to be taken, and may wait for a turn. It reports whether to take them.
func (r *Request) spend(steps int) bool {
	e := &r.effort
	if r.Sender == nil {
		return true
	}
	if e.steps += steps; e.steps <= freeSteps || e.abandoned {
		return !e.abandoned
	}
	if e.steps = steps; e.lane == nil {
		e.lane = &lanes[r.Worker%len(lanes)]
		e.gate = e.lane.gateOf(r.Client)
		e.gate.Lock()
		e.lane.takeTurn()
	} else if e.lane.isSpent() {
		e.lane.endTurn()
		e.lane.takeTurn()
	}
	e.abandoned = r.Sender.Err() != nil
	return !e.abandoned
}

// Owe counts steps that the request may take after Finish. If they are many, it waits for a turn, and the
// lane pauses for them before its next.
func (r *Request) Owe(steps int) {
	if steps > freeSteps && r.spend(steps) && r.effort.lane != nil {
		r.effort.lane.worked += time.Duration(steps) * stepTime
	}
}

// Finish must follow the matching of a request that has a Sender, before anything that may wait.
func (r *Request) Finish() {
	if e := &r.effort; e.lane != nil {
		e.lane.endTurn()
		e.gate.Unlock()
		e.lane = nil
	}
}

// Abandoned reports that matching was cut short because the sender has gone. Its outcome then means nothing.
func (r *Request) Abandoned() bool { return r.effort.abandoned }

// gateOf takes an IPv6 /64 for one client.
func (l *lane) gateOf(client netip.Addr) *sync.Mutex {
	return &l.gates[maphash.Comparable(gateSeed, banset.Source(client))%uint64(len(l.gates))]
}

func (l *lane) takeTurn() {
	l.turn.Lock()
	if l.worked >= slice {
		l.pause()
		l.worked = 0
	}
	l.since = time.Now()
}

func (l *lane) isSpent() bool { return l.worked+time.Since(l.since) >= slice }

func (l *lane) endTurn() {
	l.worked += time.Since(l.since)
	l.turn.Unlock()
}

// pause returns once Go has polled the network, which it does when a processor has nothing else to run.
// runtime.Gosched would come back before that, and a sleep would leave an idle processor unused.
func (l *lane) pause() {
	if l.bell == nil {
		l.bell = newBell()
	}
	if l.bell == nil {
		time.Sleep(slice)
		return
	}
	rung, count := false, [8]byte{0: 1}
	_ = l.bell.Read(func(fd uintptr) (done bool) { // a failure only shortens the pause
		if rung {
			_, _ = unix.Read(int(fd), count[:])
			return true
		}
		_, err := unix.Write(int(fd), count[:])
		rung = true
		return err != nil
	})
}

// newBell returns nil if there is no descriptor to be had.
func newBell() syscall.RawConn {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	bell, _ := os.NewFile(uintptr(fd), "lane").SyscallConn() // only a nil file fails
	return bell
}
