package message

import (
	"slices"
	"unsafe"
)

const (
	leastText = 512
	// maxKeptText is the most memory that Reset keeps, so that one huge head is not held for ever.
	maxKeptText = 16 << 10
)

// A Field is one line of a header. Its name keeps the case that it came in.
type Field struct {
	Name, Value []byte
}

// Is reports whether the field has this name, in any case.
func (f Field) Is(name string) bool {
	if len(f.Name) != len(name) {
		return false
	}
	for i, c := range f.Name {
		if c != name[i] && lower(c) != lower(name[i]) {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// A Header is a list of fields in order. The zero value is empty, and a header that is reused
// allocates nothing.
type Header struct {
	// Fields may be edited directly. What is added this way is borrowed, not copied. The bytes of
	// a name or a value must not be changed in place, since other requests may share them.
	Fields []Field
	text   []byte
	lines  []byte // part of text; see KeepLines
}

// Get returns the first value of the name, or nil if there is none.
func (h *Header) Get(name string) []byte {
	for _, field := range h.Fields {
		if field.Is(name) {
			return field.Value
		}
	}
	return nil
}

// Has reports whether a field of this name is there, even an empty one.
func (h *Header) Has(name string) bool {
	return slices.ContainsFunc(h.Fields, func(field Field) bool { return field.Is(name) })
}

// Add appends a field.
func (h *Header) Add(name, value string) {
	h.Fields = append(h.Fields, Field{keep(h, name), keep(h, value)})
}

// AddBytes appends a field with a copy of value.
func (h *Header) AddBytes(name string, value []byte) {
	h.Fields = append(h.Fields, Field{keep(h, name), keep(h, value)})
}

// Set replaces every field of this name with one.
func (h *Header) Set(name, value string) {
	h.Delete(name)
	h.Add(name, value)
}

// Delete removes every field of this name.
func (h *Header) Delete(name string) {
	h.Fields = slices.DeleteFunc(h.Fields, func(field Field) bool { return field.Is(name) })
}

// Grow makes room for so many bytes of names and values in one piece, and for a few fields more.
func (h *Header) Grow(size int) {
	if size > cap(h.text)-len(h.text) {
		h.text = make([]byte, 0, size+leastText)
	}
}

// Keep returns a copy of text that lasts until Reset.
func (h *Header) Keep(text []byte) []byte { return keep(h, text) }

// KeepLines is Keep for the head of an HTTP/1 message. Its parser adds only the lines that may be passed
// on as fields, with slices that cannot grow.
func (h *Header) KeepLines(head []byte) []byte {
	h.lines = keep(h, head)
	return h.lines
}

// Line returns the line of KeepLines that spells just this field as "Name: Value\r\n", or nil if the field
// was added, edited or spelt otherwise. Such a line needs no second check.
func (h *Header) Line(field *Field) []byte {
	offset := func(part []byte) uintptr {
		return uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(h.lines)))
	}
	start := offset(field.Name)
	colon := start + uintptr(len(field.Name))
	end := colon + uintptr(len(": ")+len(field.Value))
	if size := uintptr(len(h.lines)); start == 0 || start >= size || end+2 > size || offset(field.Value) != colon+2 {
		return nil
	}
	if l := h.lines; l[start-1] != '\n' || string(l[colon:colon+2]) != ": " || string(l[end:end+2]) != "\r\n" {
		return nil
	}
	return h.lines[start : end+2]
}

func keep[Text string | []byte](h *Header, text Text) []byte {
	// Growing moves nothing: earlier copies stay in the array that they were made in.
	if h.text == nil || len(text) > cap(h.text)-len(h.text) {
		h.text = make([]byte, 0, max(min(2*cap(h.text), maxKeptText), len(text), leastText))
	}
	start := len(h.text)
	h.text = append(h.text, text...)
	return slices.Clip(h.text[start:])
}

// Reset empties the header and keeps its memory.
func (h *Header) Reset() {
	clear(h.Fields)
	h.Fields, h.text, h.lines = h.Fields[:0], h.text[:0], nil
	if cap(h.text) > maxKeptText {
		h.text = nil
	}
}
