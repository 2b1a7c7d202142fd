package engine

// A task is users' code that is due to run for a connection, on one of its worker's goroutines.
type task struct {
	conn   *Conn
	handle func(*Conn) // of a new connection
	resume func()      // of one that was parked, or from its runner
}

func (t task) Run() {
	defer t.conn.owner.Load().engine.contain(t.conn)
	if t.handle != nil {
		t.handle(t.conn)
	} else {
		t.resume()
	}
}

// A timing says when a task starts.
type timing bool

const (
	atOnce timing = false
	// afterReceives is behind the goroutines that the worker's next receives wake.
	afterReceives timing = true
)

// start takes the worker's mutex.
func (t task) start(when timing) {
	w := t.conn.owner.Load()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	switch {
	case w.stopped: // The connection has closed meanwhile.
		go t.Run()
	case when == afterReceives:
		w.later = append(w.later, t)
		w.rouse()
	default:
		w.tasks.Start(t)
	}
}

// A runner is a connection as a stream.Runner.
type runner Conn

func (r *runner) Go(f func())      { task{conn: (*Conn)(r), resume: f}.start(atOnce) }
func (r *runner) GoLater(f func()) { task{conn: (*Conn)(r), resume: f}.start(afterReceives) }

// startLater needs the mutex.
func (w *worker) startLater() {
	if len(w.later) > 0 {
		w.starts, w.woke = append(w.starts, w.later...), true
		w.later = emptied(w.later)
	}
}
