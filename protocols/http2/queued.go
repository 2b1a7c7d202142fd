package http2

// makeRoom widens the connection's window for bodies that wait in a handler's queue. They could otherwise
// fill it, and so stop the very upload that they wait for.
func (c *serverConn) makeRoom(bodies int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.credit(bodies * uploadWindows.first)
}
