package engine

import (
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
)

const (
	// bulk is the size from which a splice's three system calls cost less than copying in a batch.
	bulk = 16 << 10
	// maxSmallSteps is how many steps in a row may move less than bulk before a splice ends.
	maxSmallSteps = 8
	// spliceBudget ends a turn's steps, so that the worker's other connections do not wait for them all.
	spliceBudget = 1 << 20
	// bulkPause lets a fast stream's bytes collect, since waking for each segment costs a quarter more.
	// It is about as long as a turn that spends its budget.
	bulkPause = 200 * time.Microsecond
)

// A splice has the loop move one connection's input to another through a pipe, while ReadFrom sleeps.
// It handles only the flow of bulk. At the end of input, a failure, an urgent byte, a run of small
// messages or a lack of pipes it ends, and Read and Write take over. The worker's mutex guards it.
type splice struct {
	from, to   *Conn
	progress   func()
	pipe       *pipe // between steps, nil unless it holds bytes
	moved      int64
	left       int64 // how much more it may take from the source
	smallSteps int
	scheduled  bool
	spent      bool // it ends once the pipe is empty
	ended      bool
	err        error // why the destination took no more
	done       gate
}

// spliceFrom splices for as long as that pays, which may be not at all. It takes the mutex.
func (c *Conn) spliceFrom(from *Conn, progress func()) (int64, error) {
	c.lock()
	defer c.unlock()
	if from.owner.Load() != c.worker {
		return 0, nil
	}
	c.pinned, from.pinned = true, true
	if from.received == nil || len(from.received.B) < bulk {
		return 0, nil
	}
	return c.splice(from, math.MaxInt64, progress)
}

// spliceSpan takes the mutex.
func (c *Conn) spliceSpan(span *stream.Span) (int64, error) {
	from, ok := stream.Bare(span.From).(*Conn)
	if !ok {
		return 0, nil
	}
	c.lock()
	defer c.unlock()
	if from.owner.Load() != c.worker {
		return 0, nil
	}
	return c.splice(from, span.Length, func() {
		span.Pace.NoteProgress()
		deadline := int64(instantOf(span.Pace.StallDeadline()))
		c.writer.deadline.Store(deadline)
		from.writer.deadline.Store(deadline)
	})
}

func (c *Conn) splice(from *Conn, limit int64, progress func()) (int64, error) {
	if from.urgent || from.outflow != nil || c.inflow != nil || c.closed {
		return 0, nil
	}
	s := &splice{from: from, to: c, left: limit, progress: progress}
	s.done.cond.L = (*connLock)(c) // Once the splice has ended, c may move before this goroutine runs.
	from.outflow, c.inflow = s, s
	s.schedule()
	for !s.ended {
		s.done.wait()
	}
	return s.moved, s.err
}

func (c *Conn) scheduleSplices() {
	if c.inflow != nil {
		c.inflow.schedule()
	}
	if c.outflow != nil {
		c.outflow.schedule()
	}
}

func (s *splice) schedule() {
	if w := s.to.worker; !s.scheduled {
		s.scheduled = true
		w.splices = append(w.splices, s)
		w.rouse()
	}
}

// runSplices gives one step to each splice that is due, while the budget lasts. It runs between
// batches and needs the mutex. Only the loop calls it, as it does the functions below.
func (w *worker) runSplices() (worked bool) {
	var served, moved int
	for due := len(w.splices); served < due && moved < spliceBudget; served++ {
		s := w.splices[served]
		if s.scheduled = false; !s.ended {
			moved += s.step()
		}
	}
	w.splices = slices.Delete(w.splices, 0, served)
	return moved > 0
}

// splicesAreDense notes a turn that has spliced, and reports whether it came hard on the last.
func (w *worker) splicesAreDense() bool {
	previous := w.lastSplice
	w.lastSplice = clock.Now()
	return w.lastSplice-previous < instant(4*bulkPause)
}

// step does what the two connections allow, and returns how many bytes it has spliced.
func (s *splice) step() int {
	from, to := s.from, s.to
	switch s.err = to.refusal(); {
	case s.err != nil:
		s.end()
	case s.pipe != nil:
		if !to.kernelFull {
			return s.transfer()
		}
	case s.spent || s.left == 0 || from.closed || from.urgent || from.expired(&from.reader) || to.writing:
		s.end()
	case to.hasOutput() || to.kernelFull: // What was written earlier goes first.
	case from.received != nil:
		s.handOver()
	case from.arrived || from.unfinished || from.peerDone:
		if s.pipe = to.worker.pipes.take(); s.pipe != nil {
			return s.transfer()
		}
		s.end()
	}
	return 0
}

// handOver has the destination send the buffer that was received before the splice began.
func (s *splice) handOver() {
	from, to := s.from, s.to
	size := int64(len(from.received.B)) - int64(from.consumed)
	if size > s.left {
		s.end()
		return
	}
	s.moved, s.left = s.moved+size, s.left-size
	to.sending, to.sent = from.received, from.consumed
	from.received, from.consumed = nil, 0
	to.worker.schedule(to)
	s.progress()
}

// transfer empties the pipe, and goes on to pass at most a pipeful. It lets go of the mutex meanwhile.
func (s *splice) transfer() int {
	from, to, w := s.from, s.to, s.to.worker
	reading, room := !s.spent && !from.closed, int(min(s.left, pipeSize))
	to.writing = true
	w.unlock()
	sent, writeErrno := s.pipe.drain(to.socket)
	received, readErrno := 0, unix.Errno(0)
	for reading && writeErrno == 0 && received < room {
		var n int
		n, readErrno = s.pipe.fill(from.socket, room-received)
		received, reading = received+n, n > 0
		n, writeErrno = s.pipe.drain(to.socket)
		sent += n
	}
	w.mutex.Lock()

	s.left -= int64(received)
	s.noteInput(reading, readErrno)
	s.noteOutput(sent, writeErrno)
	if s.spent || from.unfinished && !to.kernelFull {
		s.schedule()
	}
	return sent
}

// noteInput takes only EAGAIN for an empty socket: a short count may just mean that the pipe's slots ran out.
func (s *splice) noteInput(more bool, errno unix.Errno) {
	from := s.from
	from.arrived, from.unfinished = false, more
	if s.left == 0 { // Readable must tell of what follows a span, or it would pass for the next reply.
		from.arrived = queued(from.socket, unix.SIOCINQ) > 0
	}
	if errno != 0 && errno != unix.EAGAIN {
		from.fail("read", errno) // The kernel tells of it only once.
	}
	if !more && (errno != unix.EAGAIN || from.peerDone) {
		s.spent = true
	}
}

func (s *splice) noteOutput(sent int, errno unix.Errno) {
	to := s.to
	if sent > 0 {
		s.moved += int64(sent)
		to.everSent = true
		s.progress()
	}
	if errno == unix.EAGAIN {
		to.kernelFull = true
	} else if errno != 0 {
		to.fail("write", errno)
	}
	if s.smallSteps++; sent >= bulk || errno != 0 {
		s.smallSteps = 0
	}
	s.spent = s.spent || s.smallSteps == maxSmallSteps
	if s.pipe.held == 0 {
		s.returnPipe()
	}
}

func (s *splice) returnPipe() {
	w := s.to.worker
	w.pipes.give(s.pipe)
	s.pipe, s.to.writing = nil, false
	w.wake(&s.to.writer)
}

func (s *splice) end() {
	if s.pipe != nil {
		s.returnPipe()
	}
	w := s.to.worker
	s.from.outflow, s.to.inflow, s.ended = nil, nil, true
	s.from.unfinished = true // A receive finds out what is left.
	w.schedule(s.from)
	w.wake(&s.done)
}
