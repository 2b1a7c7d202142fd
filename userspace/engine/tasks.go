package engine

// A task is users' code that is due to run for a connection, on one of its worker's goroutines.
type task struct {
	conn   *Conn
	handle func(*Conn) // of a new connection
	resume func()      // of one that has waited in AfterReadable
}

func (t task) Run() {
	defer t.conn.owner.Load().engine.contain(t.conn)
	if t.handle != nil {
		t.handle(t.conn)
	} else {
		t.resume()
	}
}
