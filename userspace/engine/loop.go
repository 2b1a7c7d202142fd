package engine

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/clock"
)

const (
	// netpollInterval is how long a busy worker may keep Go's netpoller from running. The scheduler polls
	// only when nothing is runnable, so without a break the process's ordinary sockets would starve.
	netpollInterval = instant(time.Millisecond)
	// fewEvents is the most whose goroutines are sure to have run after two yields.
	fewEvents = 24
)

// A rest is how a worker waits for events.
type rest uint8

const (
	awake rest = iota
	// dozing is waiting in epoll itself, and keeping the processor. That saves half of the system calls
	// at a light load, but nothing else can run there meanwhile, so a doze is brief.
	dozing
	// sleeping is waiting in Go's netpoller.
	sleeping
)

// rouse needs the mutex.
func (w *worker) rouse() {
	switch w.rest {
	case awake:
		return
	case dozing:
		w.poller.ring()
	case sleeping:
		w.poller.interrupt()
	}
	w.rest = awake
}

// run is the loop.
func (w *worker) run() {
	defer w.tasks.Stop()
	defer w.alarms.timer.Stop()
	defer w.poller.close()
	defer w.driver.close()
	defer w.pipes.closeSpares()
	work := w.work
	for !w.stopped {
		w.poller.drive(work)
		w.mutex.Lock()
		w.rest = awake
		w.mutex.Unlock()
		w.poller.resume()
	}
}

// work takes turns until it is time to sleep (false) or to stop (true).
func (w *worker) work(uintptr) bool {
	w.engine.noteTraffic()
	began := clock.Now()
	w.pace.advance(began)
	w.poller.alarmed = false
	for w.settled = false; w.turn(); w.yield() {
		moment := clock.Now()
		if w.pace.advance(moment); moment-began >= netpollInterval {
			w.poller.ring()
			break
		}
	}
	return w.stopped
}

// yield lets the woken goroutines run. One time in 61, Go's scheduler comes straight back.
func (w *worker) yield() {
	runtime.Gosched()
	if w.settled {
		runtime.Gosched()
	}
}

// turn sends what was written, learns what has arrived, receives it and wakes the readers. It reports
// whether another turn should follow without sleep.
func (w *worker) turn() (again bool) {
	w.engine.awaitResume()
	w.mutex.Lock()
	w.rest, w.woke = awake, false
	sent := w.runBatch()
	events := w.collect()
	w.observe(events)
	w.runAcceptors()
	w.waiting.admit(sent + len(w.scheduled))
	worked := sent+w.runBatch() > 0
	w.startLater()
	spliced := w.runSplices()

	w.settled = w.pace.dense && len(events) <= fewEvents && !spliced && w.engine.options.BusyPoll <= 0
	w.stopped = w.retiring && w.connections.empty() && len(w.splices)+len(w.acceptors)+len(w.later) == 0
	again = w.spinning(worked || spliced) || w.busy() || len(events) == maxEvents
	bulky := spliced && w.splicesAreDense() && !worked && !again
	if again = !w.stopped && (again || bulky || w.settled); !again {
		w.rest = sleeping
	}
	w.unlock()
	if bulky {
		pause(bulkPause)
	}
	return again
}

// collect returns new events, and may wait a little for them. It lets go of the mutex meanwhile.
func (w *worker) collect() []unix.EpollEvent {
	w.overtaken = false
	idle := w.settled && !w.busy()
	doze := idle && !w.gathering
	if doze {
		w.rest = dozing
	}
	w.unlock()
	if idle && w.gathering {
		pause(gatherTime)
	}
	events := w.poller.poll(doze)
	w.mutex.Lock()
	w.rest = awake
	w.gathering = w.pace.crowded && len(events) > 0
	return events
}

// busy reports whether this turn has left work for the next. Like observe, it needs the mutex.
func (w *worker) busy() bool {
	return w.woke || len(w.waiting)+len(w.scheduled)+len(w.splices)+len(w.dueAcceptors)+len(w.later) > 0
}

func (w *worker) observe(events []unix.EpollEvent) {
	if len(events) > 0 {
		w.pace.turns++
	}
	for _, event := range events {
		if event.Fd == listeningSlot {
			if a := w.acceptors[event.Pad]; a != nil {
				w.noteDue(a)
			}
		} else if c := w.connections.find(token{slot: event.Fd, serial: event.Pad}); c != nil {
			if w.share.surplus > 0 && w.passOn(c) {
				continue
			}
			w.share.hear(c)
			w.pace.hear(c)
			c.observe(event.Events)
		}
	}
}

// spinning reports whether the worker has worked within Options.BusyPoll.
func (w *worker) spinning(worked bool) bool {
	spin := instant(w.engine.options.BusyPoll)
	if spin <= 0 {
		return false
	}
	if worked {
		w.lastWork = clock.Now()
	}
	return w.lastWork != 0 && clock.Now()-w.lastWork < spin
}
