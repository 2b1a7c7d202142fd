package engine

import "golang.org/x/sys/unix"

// SkipTimeWait says whether Close should free the port at once, where the side that closes first
// would hold it for a minute. The peer still gets every byte and the end of input; the reset that frees
// the port follows only when it has acknowledged them all. Some systems discard unread input on a
// reset, so this suits a peer that has answered all that it was sent. CloseWrite is not affected.
func (c *Conn) SkipTimeWait(skip bool) {
	c.lock()
	defer c.unlock()
	c.skipsTimeWait = skip && c.names == nil
}

// shutsDown reports whether the end of input follows the output at once, ahead of the socket's closing.
func (c *Conn) shutsDown() bool { return c.writeClosed && (!c.closed || !c.skipsTimeWait) }

// resetAfterEnd works only on a socket that is closed before the peer's end of input comes.
func resetAfterEnd(socket int32) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_LINGER2, -1) // a failure costs only the wait
}
