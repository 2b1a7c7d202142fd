package fastcgi

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

var (
	errLargeParam = &message.Refusal{Status: http.StatusRequestHeaderFieldsTooLarge, Reason: "a FastCGI variable is over 64 KiB"}
	errNULInParam = &message.Refusal{Status: http.StatusBadRequest, Reason: "a FastCGI variable has a NUL"}
)

// A Param is a variable of the caller's. It takes the place of the one that the request would give, and
// of any earlier Param of its name.
type Param struct {
	Name  string
	Value []byte
	// Remove sends no variable of this name.
	Remove bool
}

// A paramsWriter appends variables as records. php-fpm parses each record alone, so none is split.
type paramsWriter struct {
	id     uint16
	out    *buffer.Buffer
	record int // where the open record's header starts
	given  []Param
	// givenLengths has a bit for the length of each given name. Most names need no other look.
	givenLengths uint64
	err          error
}

// appendParams appends the whole stream of params. It returns the buffer even with an error.
func appendParams(out *buffer.Buffer, id uint16, r *message.Request, given []Param) (*buffer.Buffer, error) {
	w := paramsWriter{id: id, out: out, given: given}
	w.openRecord()
	for i := range slices.Backward(given) {
		p := &given[i]
		replaced := w.givenLengths&lengthBit(len(p.Name)) != 0 && hasParam(given[i+1:], p.Name)
		if w.givenLengths |= lengthBit(len(p.Name)); !replaced && !p.Remove {
			put(&w, p.Name, p.Value)
		}
	}
	w.addRequest(r)
	w.addFields(r.Header.Fields)
	if w.closeRecord() > 0 {
		w.openRecord() // an empty one ends the stream
	}
	return w.out, w.err
}

func lengthBit(length int) uint64 { return 1 << (length % 64) }

func hasParam[Name string | []byte](params []Param, name Name) bool {
	for i := range params {
		if params[i].Name == string(name) {
			return true
		}
	}
	return false
}

// add is put for a variable that a Param may replace.
func add[Name, Value string | []byte](w *paramsWriter, name Name, value Value) {
	if w.givenLengths&lengthBit(len(name)) == 0 || !hasParam(w.given, name) {
		put(w, name, value)
	}
}

func put[Name, Value string | []byte](w *paramsWriter, name Name, value Value) {
	size := lengthSize(len(name)) + lengthSize(len(value)) + len(name) + len(value)
	if size > maxContent {
		w.err = errLargeParam
		return
	}
	if w.recordSize()+size > maxContent {
		w.closeRecord()
		w.openRecord()
	}
	w.out = w.out.Grow(size)
	b := appendLength(appendLength(w.out.B, len(name)), len(value))
	b = append(append(b, name...), value...)
	if bytes.IndexByte(b[len(b)-len(name)-len(value):], 0) >= 0 {
		w.err = errNULInParam // a program in C would see only what comes before it
	}
	w.out.B = b
}

const maxShortLength = 127

func lengthSize(length int) int {
	if length <= maxShortLength {
		return 1
	}
	return 4
}

func appendLength(b []byte, length int) []byte {
	if length <= maxShortLength {
		return append(b, byte(length))
	}
	return binary.BigEndian.AppendUint32(b, uint32(length)|1<<31)
}

func (w *paramsWriter) openRecord() {
	w.out = w.out.Grow(headerSize)
	w.record, w.out.B = len(w.out.B), appendHeader(w.out.B, typeParams, w.id, 0)
}

func (w *paramsWriter) recordSize() int { return len(w.out.B) - w.record - headerSize }

func (w *paramsWriter) closeRecord() (size int) {
	size = w.recordSize()
	appendHeader(w.out.B[:w.record], typeParams, w.id, size)
	return size
}
