// Package wsframe checks and writes WebSocket frames (RFC 6455), for endpoints and the proxy alike.
package wsframe

import (
	"crypto/rand"
	"encoding/binary"
	"sync"

	"github.com/gobwas/ws"
)

// A tape lets package ws, which wants readers and writers, work on slices without allocating.
type tape struct {
	bytes   []byte
	scratch [ws.MaxHeaderSize]byte
}

var tapes = sync.Pool{New: func() any { return new(tape) }}

func (t *tape) Read(p []byte) (int, error) {
	n := copy(p, t.bytes)
	t.bytes = t.bytes[n:]
	return n, nil
}

func (t *tape) Write(p []byte) (int, error) {
	t.bytes = append(t.bytes, p...)
	return len(p), nil
}

func (t *tape) release() {
	t.bytes = nil
	tapes.Put(t)
}

// HeadSize returns the size of the header that p starts with, and of the payload too for a control
// frame, which can be judged only whole. While p is shorter than the result, the result may grow.
func HeadSize(p []byte) int {
	size := ws.MinHeaderSize
	if len(p) < size {
		return size
	}
	if p[1]&0x80 != 0 {
		size += len(ws.Header{}.Mask)
	}
	switch length := int(p[1] & 0x7f); {
	case length == 126:
		size += 2
	case length == 127:
		size += 8
	case ws.OpCode(p[0] & 0x0f).IsControl():
		size += length
	}
	return size
}

// parseHeader takes at least a whole header, and returns what follows it.
func parseHeader(p []byte) (header ws.Header, rest []byte, err error) {
	t := tapes.Get().(*tape)
	defer t.release()
	t.bytes = p
	header, err = ws.ReadHeaderBuffer(t, t.scratch[:])
	return header, t.bytes, err
}

// Append appends a final frame. A client's frames must be masked, and a server's must not.
func Append(b []byte, opcode ws.OpCode, payload []byte, masked bool) []byte {
	header := ws.Header{Fin: true, OpCode: opcode, Length: int64(len(payload)), Masked: masked}
	t := tapes.Get().(*tape)
	defer t.release()
	if masked {
		rand.Read(t.scratch[:len(header.Mask)]) // unpredictable, as ws.NewMask does not promise to be
		copy(header.Mask[:], t.scratch[:])
	}
	t.bytes = b
	_ = ws.WriteHeaderBuffer(t, header, t.scratch[:]) // a tape takes everything
	b = append(t.bytes, payload...)
	if masked {
		ws.Cipher(b[len(b)-len(payload):], header.Mask, 0)
	}
	return b
}

// ClosePayload returns the payload of a close frame.
func ClosePayload(code ws.StatusCode, reason string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(code)), reason...)
}

// ValidCode reports whether a close frame may carry the code. Package ws does not know the codes
// from 1012 to 1014, which were registered after the RFC.
func ValidCode(code int) bool {
	return 1000 <= code && code <= 1003 || 1007 <= code && code <= 1014 || 3000 <= code && code <= 4999
}
