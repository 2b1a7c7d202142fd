package websocket

import (
	"time"

	"github.com/gobwas/ws"
)

func (c *Conn) startPings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pingInterval > 0 {
		c.timer = time.AfterFunc(c.pingInterval, c.tick)
	}
}

// tick arms the timeout before it pings, so that a peer that reads nothing is timed out too.
func (c *Conn) tick() {
	c.mu.Lock()
	stopped, overdue := c.timer == nil, c.wantPong
	if !stopped && !overdue {
		c.wantPong = true
		c.timer.Reset(c.pongTimeout)
	}
	c.mu.Unlock()
	switch {
	case stopped:
	case overdue:
		c.abort(errNoPong)
	default:
		_ = c.sendFrame(ws.OpPing, nil) // without a ping there is no pong
	}
}

func (c *Conn) notePong() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil && c.wantPong {
		c.wantPong = false
		c.timer.Reset(c.pingInterval)
	}
}

func (c *Conn) stopPings() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}
