package http2

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// Blocks are encoded with the static table alone, and without Huffman codes. That costs some bytes. In
// return encoding is a copy that needs no lock or state, and no block's size reveals another's secret.
// Nothing in this file needs the lock.

// emptyTable sets the dynamic table's size to zero, which satisfies any size that the peer may ask for.
// Every block starts with it, and only a connection's first keeps it.
const emptyTable = "\x20"

// staticNames gives the index of each name in the static table.
var staticNames = func() map[string]int {
	const entries, indexed = 61, 0x80
	names, decoder := map[string]int{}, hpack.NewDecoder(0, nil)
	for index := entries; index > 0; index-- {
		fields, _ := decoder.DecodeFull([]byte{indexed | byte(index)}) // every table has these
		names[fields[0].Name] = index
	}
	return names
}()

// newBlock begins a block with room for the fields, extra bytes, and the fields that the protocol adds.
func newBlock(fields []message.Field, extra int) *buffer.Buffer {
	const fieldRoom, protocolRoom = 8, 256
	size := extra + protocolRoom
	for i := range fields {
		size += len(fields[i].Name) + len(fields[i].Value) + fieldRoom
	}
	block := buffer.Get(size)
	block.B = append(block.B, emptyTable...)
	return block
}

// appendInteger writes n with a prefix that is full at limit (RFC 7541, section 5.1).
func appendInteger(b []byte, limit, n int) []byte {
	if n < limit {
		return append(b, byte(n))
	}
	return binary.AppendUvarint(append(b, byte(limit)), uint64(n-limit))
}

func appendText[Text string | []byte](b []byte, text Text) []byte {
	return append(appendInteger(b, 0x7f, len(text)), text...)
}

// appendField writes a literal that is not to be indexed, with its name in lower case.
func appendField[Name, Value string | []byte](b []byte, name Name, value Value) []byte {
	start := len(b)
	b = appendText(append(b, 0), name)
	lowered := b[len(b)-len(name):]
	for i, c := range lowered {
		if 'A' <= c && c <= 'Z' {
			lowered[i] = c + 'a' - 'A'
		}
	}
	if index, ok := staticNames[string(lowered)]; ok {
		b = appendInteger(b[:start], 0x0f, index)
	}
	return appendText(b, value)
}

func appendNumber(b []byte, name string, n int64) []byte {
	var digits [20]byte
	return appendField(b, name, strconv.AppendInt(digits[:0], n, 10))
}

func appendFields(b []byte, fields []message.Field) (_ []byte, dated bool) {
	for field, name := range sending.Fields(fields) {
		b = appendField(b, field.Name, grammar.Trim(field.Value))
		dated = dated || name == grammar.Date
	}
	return b, dated
}
