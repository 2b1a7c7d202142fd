package http1

import (
	"strconv"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	// smallBody is the most that is copied in order to share a write with its head.
	smallBody = 4 << 10
	// framingRoom covers the fixed text and the numbers that the protocol adds to a head or a chunk.
	framingRoom = 256
)

// An output is the sending side of one message. It gathers pieces in a borrowed buffer until flush.
type output struct {
	conn      stream.Conn
	request   *message.Request // keeps the stall timeout
	held      *buffer.Buffer
	framing   framing
	remaining sending.Remaining // of a request; a reply has its sending.Writer count
}

// room returns what is held, with space for n more bytes. The caller appends and stores it in held.B.
func (o *output) room(n int) []byte {
	switch {
	case o.held == nil:
		o.held = buffer.Get(n + framingRoom)
	case cap(o.held.B)-len(o.held.B) < n+framingRoom:
		larger := buffer.Get(len(o.held.B) + n + framingRoom)
		larger.B = append(larger.B, o.held.B...)
		o.held.Release()
		o.held = larger
	}
	return o.held.B
}

func (o *output) size() int {
	if o.held == nil {
		return 0
	}
	return len(o.held.B)
}

// add holds a piece of the body that has been counted.
func (o *output) add(piece []byte) {
	if len(piece) == 0 {
		return
	}
	b := o.room(len(piece))
	if o.framing == byChunks {
		b = append(strconv.AppendInt(b, int64(len(piece)), 16), crlf...)
		o.held.B = append(append(b, piece...), crlf...)
	} else {
		o.held.B = append(b, piece...)
	}
}

// send writes what is held and a piece that has been counted. The stall timeout starts again with
// every bulkSize bytes.
func (o *output) send(piece []byte) error {
	for {
		part := piece[:min(len(piece), bulkSize)]
		piece = piece[len(part):]
		if o.framing == byChunks || o.held != nil && len(part) <= smallBody {
			o.add(part)
			part = nil
		}
		if err := o.flush(); err != nil {
			return err
		}
		if err := o.write(part); err != nil || len(piece) == 0 {
			return err
		}
	}
}

// end is holdEnd for a request, whose length it checks.
func (o *output) end(trailer *message.Header) error {
	if err := o.remaining.End(); err != nil {
		return err
	}
	o.holdEnd(trailer)
	return nil
}

// holdEnd holds the end of the body. trailer may be nil.
func (o *output) holdEnd(trailer *message.Header) {
	if o.framing != byChunks {
		return
	}
	if trailer == nil {
		trailer = &message.Header{}
	}
	b, _ := appendFields(append(o.room(fieldsSize(trailer.Fields)), "0\r\n"...), trailer)
	o.held.B = append(b, crlf...)
}

func (o *output) flush() error {
	if o.held == nil {
		return nil
	}
	if lender, ok := o.conn.(stream.Lender); ok {
		held := o.held
		o.held = nil
		o.renewDeadline()
		return lender.WriteBuffer(held)
	}
	err := o.write(o.held.B)
	o.release()
	return err
}

func (o *output) write(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	o.renewDeadline()
	_, err := o.conn.Write(p)
	return err
}

func (o *output) renewDeadline() {
	o.request.NoteProgress()
	_ = o.conn.SetWriteDeadline(o.request.StallDeadline()) // the write reports a dead connection
}

// release drops what is held.
func (o *output) release() {
	if o.held != nil {
		o.held.Release()
		o.held = nil
	}
}

func fieldsSize(fields []message.Field) (size int) {
	for i := range fields {
		size += len(fields[i].Name) + len(fields[i].Value) + len(": \r\n")
	}
	return size
}

func appendFields(b []byte, header *message.Header) (_ []byte, dated bool) {
	for i := range header.Fields {
		field := &header.Fields[i]
		if line := header.Line(field); line != nil {
			b, dated = append(b, line...), dated || grammar.Is(field.Name, "date")
		} else if name, passes := sending.Passes(field); passes {
			b = append(append(b, field.Name...), ": "...)
			b, dated = append(append(b, field.Value...), crlf...), dated || name == grammar.Date
		}
	}
	return b, dated
}

func appendLength(b []byte, length int64) []byte {
	return append(strconv.AppendInt(append(b, "Content-Length: "...), length, 10), crlf...)
}

func appendUpgrade(b, protocols []byte) []byte {
	if len(protocols) == 0 || !grammar.IsValue(protocols) {
		return b
	}
	return append(append(append(b, "Connection: Upgrade\r\nUpgrade: "...), protocols...), crlf...)
}
