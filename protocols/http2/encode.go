package http2

import (
	"encoding/binary"
	"strconv"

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

// staticNames gives the first index of each name in the static table, at the place that nameHash gives it.
var staticNames = func() (table [256]uint8) {
	for index := len(staticTable) - 1; index > 0; index-- {
		table[nameHash(staticTable[index].Name)] = uint8(index)
	}
	return table
}()

// nameHash tells the names of the static table apart. It ignores case.
func nameHash(name []byte) uint8 {
	return uint8(len(name))*6 + lowerTokens[name[0]]*10 + lowerTokens[name[len(name)-1]]*5
}

// Indexes in the static table.
const (
	authorityIndex     = 1
	methodIndex        = 2
	pathIndex          = 4
	schemeIndex        = 6
	statusIndex        = 8
	contentLengthIndex = 28
	dateIndex          = 33
)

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

// appendNamed writes a literal that is not to be indexed, with the name that has an index in the static table.
func appendNamed[Text string | []byte](b []byte, index int, value Text) []byte {
	return appendText(appendInteger(b, 0x0f, index), value)
}

// appendPseudo is appendNamed, but takes one byte if that entry or the next has the value too.
func appendPseudo[Text string | []byte](b []byte, index int, value Text) []byte {
	for i := index; i <= index+1; i++ {
		if string(staticTable[i].Value) == string(value) {
			return append(b, indexed|byte(i))
		}
	}
	return appendNamed(b, index, value)
}

func appendStatus(b []byte, status int) []byte {
	digits := [...]byte{byte('0' + status/100), byte('0' + status/10%10), byte('0' + status%10)}
	return appendPseudo(b, statusIndex, digits[:])
}

func appendLength(b []byte, length int64) []byte {
	var digits [20]byte
	return appendNamed(b, contentLengthIndex, strconv.AppendInt(digits[:0], length, 10))
}

// appendField writes a literal that is not to be indexed. Its name is a token, and leaves in lower case.
func appendField(b, name, value []byte) []byte {
	index := int(staticNames[nameHash(name)])
	if isLowered(staticTable[index].Name, name) {
		return appendNamed(b, index, value)
	}
	b = appendText(append(b, 0), name)
	lowered := b[len(b)-len(name):]
	for i, c := range lowered {
		lowered[i] = lowerTokens[c]
	}
	return appendText(b, value)
}

func isLowered(lowered, name []byte) bool {
	if len(lowered) != len(name) {
		return false
	}
	for i, c := range name {
		if lowerTokens[c] != lowered[i] {
			return false
		}
	}
	return true
}

func appendFields(b []byte, fields []message.Field) (_ []byte, dated bool) {
	for field, name := range sending.Fields(fields) {
		b = appendField(b, field.Name, grammar.Trim(field.Value))
		dated = dated || name == grammar.Date
	}
	return b, dated
}
