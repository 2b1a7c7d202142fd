package websocket

import (
	"errors"
	"net"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/wsframe"
)

var (
	errType = errors.New("websocket: a message must be Text or Binary")
	errText = errors.New("websocket: a Text message must be UTF-8")
)

// Write sends a message as one frame, and waits while the peer is slow. A message that is refused for
// its type or its text leaves the connection usable; any other error is final.
func (c *Conn) Write(kind Type, message []byte) error {
	if err := checkMessage(kind, message); err != nil {
		return err
	}
	return c.sendFrame(ws.OpCode(kind), message)
}

// A Prepared is a message that is checked and encoded once, for any number of connections.
type Prepared struct {
	kind           Type
	frame, message []byte // the second is the end of the first
}

// Prepare copies a message.
func Prepare(kind Type, message []byte) (*Prepared, error) {
	if err := checkMessage(kind, message); err != nil {
		return nil, err
	}
	frame := wsframe.Append(make([]byte, 0, ws.MaxHeaderSize+len(message)), ws.OpCode(kind), message, false)
	return &Prepared{kind: kind, frame: frame, message: frame[len(frame)-len(message):]}, nil
}

// WritePrepared is Write. A client gains little by it, since it masks each frame anew.
func (c *Conn) WritePrepared(p *Prepared) error {
	if c.client {
		return c.sendFrame(ws.OpCode(p.kind), p.message)
	}
	return c.send(p.frame, false)
}

func checkMessage(kind Type, message []byte) error {
	switch {
	case kind != Text && kind != Binary:
		return errType
	case kind == Text && !utf8.Valid(message):
		return errText
	}
	return nil
}

func (c *Conn) sendFrame(opcode ws.OpCode, payload []byte) error {
	frame := buffer.Get(ws.MaxHeaderSize + len(payload))
	defer frame.Release()
	return c.send(wsframe.Append(frame.B, opcode, payload, c.client), opcode == ws.OpClose)
}

func (c *Conn) send(frame []byte, last bool) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.writeErr != nil {
		return c.writeErr
	}
	for _, frames := range [...][]byte{c.takePongs(), frame} {
		if len(frames) == 0 {
			continue
		}
		if _, err := c.conn.Write(frames); err != nil {
			c.writeErr = c.blame(err)
			return c.writeErr
		}
	}
	if last {
		c.writeErr = net.ErrClosed
	}
	return nil
}
