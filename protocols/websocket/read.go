package websocket

import (
	"unicode/utf8"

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
	kind, err := c.receive(true)
	switch {
	case err != nil:
		return 0, nil, err
	case c.message == nil:
		return kind, nil, nil
	}
	return kind, c.message.B, nil
}

// receive reads a message into c.message, or past it unless keep. The caller holds reading.
func (c *Conn) receive(keep bool) (Type, error) {
	if c.readErr != nil {
		return 0, c.readErr
	}
	kind, err := c.readMessage(keep)
	if err != nil {
		c.finish(err)
	}
	return kind, c.readErr
}

func (c *Conn) readMessage(keep bool) (kind Type, err error) {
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
			if keep {
				c.collect(piece, header, done)
				if kind == Text && !text.advance(c.message.B) {
					return 0, notUTF8()
				}
			}
			done += int64(len(piece))
		}
		if header.Fin && text.midRune {
			return 0, notUTF8()
		} else if header.Fin {
			return kind, nil
		}
	}
}

// collect adds a piece to the message, which grows with what arrives and not with what is announced.
func (c *Conn) collect(piece []byte, header ws.Header, offset int64) {
	if header.Masked {
		ws.Cipher(piece, header.Mask, int(offset%4))
	}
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

func notUTF8() error {
	return &CloseError{Code: InvalidData, Reason: "the text is not UTF-8", Breach: true}
}

// A textChecker validates a growing message, so that bad text is refused before its end.
type textChecker struct {
	valid   int // bytes that are whole runes
	midRune bool
}

func (t *textChecker) advance(message []byte) bool {
	fresh := message[t.valid:]
	whole := len(fresh)
	for i := whole - 1; i >= max(whole-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(fresh[i]) {
			if !utf8.FullRune(fresh[i:]) {
				whole = i
			}
			break
		}
	}
	t.valid, t.midRune = t.valid+whole, whole < len(fresh)
	return utf8.Valid(fresh[:whole])
}
