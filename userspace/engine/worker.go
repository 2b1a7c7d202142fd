package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/taskpool"
	"github.com/cutwater/cutwater/userspace/engine/internal/uring"
)

// A worker moves the bytes of its connections. Other goroutines change a connection's state and
// schedule it; the worker's loop alone closes, so no operation outlives its socket. It also does all the
// sending and receiving, but for bursts.
type worker struct {
	engine *Engine
	index  int
	ctx    context.Context
	poller *poller
	tasks  taskpool.Pool[task]

	descriptors atomic.Int64 // of connections
	accepted    atomic.Uint64

	// mutex guards these fields and the state of the connections. It is not held during a batch.
	mutex        sync.Mutex
	connections  table
	scheduled    []*Conn
	waiting      waitingLine
	splices      []*splice // those that are due a step, longest waiting first
	load         int       // accepted connections that are not closed
	watchLoad    func(worker, connections int)
	acceptors    map[int32]*acceptor // by socket
	dueAcceptors []*acceptor
	later        []task // they start after the next receives
	alarms       alarms
	share        share
	arrivedBy    instant // no input of its connections is newer; zero until someone asks
	overtaken    bool    // a reader has received by itself since the last poll began
	rest         rest
	retiring     bool

	// The rest belongs to the loop.
	driver     driver
	pipes      pipes
	operations []uring.Operation
	transfers  []transfer // one for each operation
	wakes      []*sync.Cond
	accepting  []*acceptor
	starts     []task
	departures []departure
	finished   []int32 // sockets to close
	woke       bool    // this turn has made a goroutine runnable
	pace       pace
	settled    bool // the goroutines that it woke will have run by the next turn, which may wait
	gathering  bool // that wait is a pause, and no doze
	lastWork   instant
	lastSplice instant
	stopped    bool
}

// A transfer is the owner of an operation and, for a receive, the buffer that it fills.
type transfer struct {
	conn *Conn
	into *buffer.Buffer
}

// A departure is a call of an OnPeerGone function that is due.
type departure struct {
	conn   *Conn
	notify func(reset bool)
	reset  bool
}

func newWorker(e *Engine, index int) (*worker, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, err
	}
	driver, err := newDriver(e)
	if err != nil {
		poller.close()
		return nil, err
	}
	w := &worker{engine: e, index: index, poller: poller, driver: driver, acceptors: map[int32]*acceptor{}}
	w.ctx = context.WithValue(e.ctx, workerKey{}, index)
	w.share.interval = 1
	w.startAlarms()
	return w, nil
}

// add takes over a connection, unless the worker is retiring.
func (w *worker) add(c *Conn) (added bool, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.retiring {
		return false, nil
	}
	c.settle(w)
	if err := w.watch(c); err != nil {
		return false, err
	}
	if c.accepted {
		w.accepted.Add(1)
		w.engine.serving.Add(1)
		w.changeLoad(+1)
		c.unfinished = true // Its first bytes have often arrived by now.
		w.waiting.join(c)
		w.rouse()
	}
	return true, nil
}

// watch needs the mutex.
func (w *worker) watch(c *Conn) error {
	w.connections.add(c)
	if err := w.poller.watch(c.socket, unix.EPOLLIN|unix.EPOLLOUT|unix.EPOLLRDHUP|unix.EPOLLPRI, c.token); err != nil {
		w.connections.remove(c.token)
		return err
	}
	w.descriptors.Add(1)
	return nil
}

// retire makes each worker stop once its last connection has closed.
func retire(workers []*worker) {
	for _, w := range workers {
		w.mutex.Lock()
		w.retiring = true
		w.rouse()
		w.mutex.Unlock()
	}
}

// schedule has the loop look at c in its next batch. It needs the mutex.
func (w *worker) schedule(c *Conn) {
	if !c.scheduled {
		c.scheduled = true
		w.scheduled = append(w.scheduled, c)
		w.rouse()
	}
	c.scheduleSplices()
}

// runBatch gives each scheduled connection at most one send and one receive, so that none can crowd
// out the others. It needs the mutex, and lets go of it while the kernel works.
func (w *worker) runBatch() (operations int) {
	for _, c := range w.scheduled {
		c.prepare()
		c.scheduled = false
	}
	w.scheduled = emptied(w.scheduled)
	if operations = len(w.operations); operations == 0 {
		return 0
	}

	w.unlock()
	w.driver.run(w.operations)
	w.mutex.Lock()

	for i, t := range w.transfers {
		if result := w.operations[i].Result; t.into == nil {
			t.conn.completeSend(result)
		} else {
			t.conn.completeReceive(t.into, result)
		}
	}
	w.operations, w.transfers = emptied(w.operations), emptied(w.transfers)
	return operations
}

// submit adds an operation to the batch: a receive into a buffer, or a send if into is nil.
func (w *worker) submit(c *Conn, bytes []byte, into *buffer.Buffer) {
	send := into == nil
	last := send && c.shutsDown() && c.queued == nil // It shares a segment with the end of input.
	w.operations = append(w.operations, uring.Operation{Bytes: bytes, Socket: c.socket, Send: send, More: last})
	w.transfers = append(w.transfers, transfer{conn: c, into: into})
}

// wake has unlock wake the goroutines that wait at g. Only the loop calls it.
func (w *worker) wake(g *gate) {
	if g.occupied {
		g.occupied, w.woke = false, true
		w.wakes = append(w.wakes, &g.cond)
	}
	if g.resume.conn != nil {
		w.starts, g.resume, w.woke = append(w.starts, g.resume), task{}, true
	}
}

// unlock is the loop's way to let go of the mutex: it then does what was put off while holding it.
func (w *worker) unlock() {
	w.mutex.Unlock()
	for _, d := range w.departures {
		w.announce(d)
	}
	w.wakeAll()
	for _, socket := range w.finished {
		closeSocket(socket)
		w.descriptors.Add(-1)
	}
	w.departures, w.finished = emptied(w.departures), w.finished[:0]
}

// wakeAll puts the tasks behind the goroutines, which take them over as they finish their own. Go runs
// the last that is woken first, and the rest in order.
func (w *worker) wakeAll() {
	last := max(len(w.wakes)-1, 0)
	for _, cond := range w.wakes[:last] {
		cond.Broadcast()
	}
	if len(w.starts) > 0 {
		w.tasks.Start(w.starts...)
	}
	for _, cond := range w.wakes[last:] {
		cond.Broadcast()
	}
	w.wakes, w.starts = emptied(w.wakes), emptied(w.starts)
}

func (w *worker) announce(d departure) {
	defer w.engine.contain(d.conn)
	d.notify(d.reset)
}

// emptied keeps a list's memory and drops what it points to.
func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}
