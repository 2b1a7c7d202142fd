package websocket

import (
	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/buffer"
)

// Read returns the next message, whose bytes are valid until the next Read. Every error is final,
// and the connection is then closed. It is a *CloseError if either side sent a close frame.
func (c *Conn) Read() (Type, []byte, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.message != nil {
		c.message.Release()
		c.message = nil
	}
	kind, err := c.receive(c.collect)
	switch {
	case err != nil:
		return 0, nil, err
	case c.message == nil:
		return kind, nil, nil
	}
	return kind, c.message.B, nil
}

// Discard is Read for a connection that only sends. It checks the next message but takes no memory
// for it, however large it is, and returns how many of its bytes have arrived.
func (c *Conn) Discard() (size int64, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	_, err = c.receive(func(piece []byte) { size += int64(len(piece)) })
	return size, err
}

// receive gives the next message to take, piece by piece. The caller holds reading.
func (c *Conn) receive(take func(piece []byte)) (Type, error) {
	if c.readErr != nil {
		return 0, c.readErr
	}
	kind, err := c.readMessage(take)
	if err != nil {
		c.finish(err)
	}
	return kind, c.readErr
}

func (c *Conn) readMessage(take func(piece []byte)) (kind Type, err error) {
	var text textChecker
	for {
		header, err := c.nextDataFrame()
		if err != nil {
			return 0, err
		}
		if header.OpCode != ws.OpContinuation {
			kind = Type(header.OpCode)
		}
		for done := int64(0); done < header.Length; {
			piece, err := c.in.piece(header.Length - done)
			if err != nil {
				return 0, err
			}
			if header.Masked {
				ws.Cipher(piece, header.Mask, int(done%4))
			}
			if kind == Text && !text.advance(piece) {
				return 0, notUTF8()
			}
			take(piece)
			done += int64(len(piece))
		}
		if header.Fin && text.held > 0 {
			return 0, notUTF8()
		} else if header.Fin {
			return kind, nil
		}
	}
}

// collect adds a piece to the message, which grows with what arrives and not with what is announced.
func (c *Conn) collect(piece []byte) {
	if c.message == nil {
		c.message = buffer.Get(len(piece))
	} else if held := c.message.B; len(held)+len(piece) > cap(held) {
		larger := buffer.Get(len(held) + max(len(held), len(piece)))
		larger.B = append(larger.B, held...)
		c.message.Release()
		c.message = larger
	}
	c.message.B = append(c.message.B, piece...)
}

// nextDataFrame acts on the control frames that come first.
func (c *Conn) nextDataFrame() (ws.Header, error) {
	for {
		head, err := c.in.head()
		if err != nil {
			return ws.Header{}, err
		}
		header, breach := c.checker.Check(head)
		if breach != nil {
			return header, &CloseError{Code: Code(breach.Code), Reason: breach.Reason, Breach: true}
		}
		if header.OpCode.IsData() {
			return header, nil
		}
		payload := head[len(head)-int(header.Length):]
		ws.Cipher(payload, header.Mask, 0)
		switch {
		case header.OpCode == ws.OpPing:
			c.answerPing(payload)
		case header.OpCode == ws.OpPong:
			c.notePong()
		case len(payload) == 0:
			return header, &CloseError{Code: NoStatus}
		default:
			code, reason := ws.ParseCloseFrameData(payload)
			return header, &CloseError{Code: Code(code), Reason: reason}
		}
	}
}
