package engine

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/clock"
)

const (
	pipeSize = 1 << 20 // the default of fs.pipe-max-size
	// maxPipes bounds a worker's pipes. Only a splice whose destination is full keeps one between steps.
	maxPipes   = 32
	sparePipes = 4
	// spareTime is how long the spare pipes stay open once none is used.
	spareTime = time.Second
	// pipePause is how long a worker goes without asking again, once the kernel has refused it.
	pipePause = instant(time.Second)
)

// A pipe holds the pages that a splice has taken from one socket and not yet given to the other.
type pipe struct {
	readEnd, writeEnd int32
	held              int
}

// fill adds at most limit bytes. Like drain, it cannot block.
func (p *pipe) fill(socket int32, limit int) (int, unix.Errno) {
	n, errno := spliceOnce(socket, p.writeEnd, limit)
	p.held += n
	return n, errno
}

// drain goes on until the pipe is empty or the socket refuses. A short count would hide a failure.
func (p *pipe) drain(socket int32) (total int, errno unix.Errno) {
	for p.held > 0 && errno == 0 {
		var n int
		n, errno = spliceOnce(p.readEnd, socket, p.held)
		p.held -= n
		total += n
	}
	return total, errno
}

func spliceOnce(from, to int32, limit int) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(limit), unix.SPLICE_F_NONBLOCK)
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (p *pipe) close() {
	closeSocket(p.readEnd)
	closeSocket(p.writeEnd)
}

// pipes lends a worker's pipes. Only the loop uses it.
type pipes struct {
	lent        int
	pausedUntil instant

	mutex sync.Mutex // for the sake of sweep
	spare []*pipe
	sweep *time.Timer
}

// take returns an empty pipe, or nil if there is none to be had.
func (ps *pipes) take() (p *pipe) {
	ps.mutex.Lock()
	defer ps.mutex.Unlock()
	if last := len(ps.spare) - 1; last >= 0 {
		p, ps.spare = ps.spare[last], ps.spare[:last]
	} else if ps.lent == maxPipes || clock.Now() < ps.pausedUntil || buffer.Scarce() {
		return nil
	} else if p = openPipe(); p == nil {
		ps.pausedUntil = clock.Now() + pipePause
		return nil
	}
	ps.lent++
	return p
}

// openPipe returns nil where a small pipe or none is all that the kernel gives, or splice is forbidden.
func openPipe() *pipe {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	p := &pipe{readEnd: int32(ends[0]), writeEnd: int32(ends[1])}
	_, err := unix.FcntlInt(uintptr(p.writeEnd), unix.F_SETPIPE_SZ, pipeSize)
	if _, errno := spliceOnce(p.readEnd, p.writeEnd, 0); err != nil || errno != 0 {
		p.close()
		return nil
	}
	return p
}

// give takes a pipe back, and discards what it holds.
func (ps *pipes) give(p *pipe) {
	ps.mutex.Lock()
	defer ps.mutex.Unlock()
	if ps.lent--; p.held > 0 || len(ps.spare) == sparePipes {
		p.close()
		return
	}
	ps.spare = append(ps.spare, p)
	if ps.sweep == nil {
		ps.sweep = time.AfterFunc(spareTime, ps.closeSpares)
	} else {
		ps.sweep.Reset(spareTime)
	}
}

func (ps *pipes) closeSpares() {
	ps.mutex.Lock()
	defer ps.mutex.Unlock()
	for _, p := range ps.spare {
		p.close()
	}
	if ps.sweep != nil {
		ps.sweep.Stop()
	}
	ps.spare = emptied(ps.spare)
}
