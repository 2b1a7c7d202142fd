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

// A runner is a connection as a stream.Runner.
type runner Conn

func (r *runner) Go(f func()) {
	c := (*Conn)(r)
	c.owner.Load().startHandler(task{conn: c, resume: f})
}

// GoLater puts f behind the goroutines that the next turn wakes.
func (r *runner) GoLater(f func()) {
	c := (*Conn)(r)
	w, t := c.owner.Load(), task{conn: c, resume: f}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.stopped {
		go t.Run()
		return
	}
	w.later = append(w.later, t)
	w.rouse()
}

// startLater needs the mutex.
func (w *worker) startLater() {
	if len(w.later) > 0 {
		w.starts, w.woke = append(w.starts, w.later...), true
		w.later = emptied(w.later)
	}
}
