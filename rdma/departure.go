package rdma

import "github.com/cutwater/cutwater/rdma/internal/rsocket"

// A departure is the ways in which a peer has gone.
type departure struct{ ended, reset bool }

// OnPeerGone replaces the function that is called when the peer stops sending (reset is false) and
// when the connection breaks (reset is true); each happens once at most. If the peer has gone
// already, f is called at once. It runs on any goroutine and must not block, but may use Close,
// Abort and the deadlines.
func (c *Conn) OnPeerGone(f func(reset bool)) {
	c.mu.Lock()
	if !c.closed {
		c.onPeerGone, c.told = f, departure{}
	}
	c.unlockAndTell()
}

// unlockAndTell releases the lock, then reports what onPeerGone has not yet heard.
func (c *Conn) unlockAndTell() {
	f, before := c.onPeerGone, c.told
	now := departure{
		ended: c.session.PeerEnding() != rsocket.Open,
		reset: c.down != nil && !c.endedCleanly(),
	}
	c.told = now
	c.mu.Unlock()
	if f == nil {
		return
	}
	if now.ended && !before.ended {
		f(false)
	}
	if now.reset && !before.reset {
		f(true)
	}
}

// endedCleanly reports whether the link went with nothing lost. Once both ends have stopped writing,
// rsocket drops it without saying more.
func (c *Conn) endedCleanly() bool {
	peer := c.session.PeerEnding()
	bothEnded := peer == rsocket.WriteClosed && c.session.Ending() != rsocket.Open
	return c.down != nil && c.session.Delivered() && (peer == rsocket.Disconnected || bothEnded)
}
