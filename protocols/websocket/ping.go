package websocket

import (
	"fmt"
	"os"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/wsframe"
)

// maxPongBytes bounds the pongs that wait for a slow peer. The RFC asks only for the latest.
const maxPongBytes = 4 << 10

var errNoPong = fmt.Errorf("websocket: the peer did not answer a ping: %w", os.ErrDeadlineExceeded)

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

// answerPing never waits: two ends that both write in bulk would each stop reading for the other.
func (c *Conn) answerPing(payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pongs) == 0 {
		go c.send(nil, false) //nolint:errcheck // what the peer has sent can still be read
	} else if len(c.pongs) > maxPongBytes {
		c.pongs = c.pongs[:0]
	}
	c.pongs = wsframe.Append(c.pongs, ws.OpPong, payload, c.client)
}

func (c *Conn) takePongs() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	pongs := c.pongs
	c.pongs = nil
	return pongs
}
