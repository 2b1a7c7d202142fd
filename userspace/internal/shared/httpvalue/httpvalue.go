// Package httpvalue reads a request's cookies and query in place, for matchers and placeholders.
package httpvalue

import (
	"bytes"
	"encoding/hex"
	"iter"

	"github.com/cutwater/cutwater/protocols/message"
)

// Cookies yields the name and the value of each cookie, in order. A value loses its quotes.
func Cookies(fields []message.Field) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for i := range fields {
			if !fields[i].Is("Cookie") {
				continue
			}
			for pair := range bytes.SplitSeq(fields[i].Value, []byte(";")) {
				name, value, _ := bytes.Cut(pair, []byte("="))
				name, value = bytes.Trim(name, " \t"), bytes.Trim(value, " \t")
				if last := len(value) - 1; last > 0 && value[0] == '"' && value[last] == '"' {
					value = value[1:last]
				}
				if len(name) > 0 && !yield(name, value) {
					return
				}
			}
		}
	}
}

// Parameters yields the name and the value of each parameter of a query, both still escaped. The query has no "?".
func Parameters(query []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for pair := range bytes.SplitSeq(query, []byte("&")) {
			name, value, _ := bytes.Cut(pair, []byte("="))
			if len(pair) > 0 && !yield(name, value) {
				return
			}
		}
	}
}

// AppendUnescaped decodes a parameter's name or value. A bad escape stays as it is, as it does for browsers and PHP.
func AppendUnescaped(text, escaped []byte) []byte {
	for len(escaped) > 0 {
		c, width := firstByte(escaped)
		text, escaped = append(text, c), escaped[width:]
	}
	return text
}

// Spells reports whether a parameter's name or value decodes to text.
func Spells(escaped []byte, text string) bool {
	for len(escaped) > 0 {
		c, width := firstByte(escaped)
		if text == "" || text[0] != c {
			return false
		}
		text, escaped = text[1:], escaped[width:]
	}
	return text == ""
}

// SpellsForPHP reports whether PHP takes a parameter's or a cookie's name for this one, or for an element of it.
// It drops leading spaces and all after a NUL, and reads a space, a dot or an open bracket as an underscore.
func SpellsForPHP(escaped []byte, name string) bool {
	read := 0
	for len(escaped) > 0 {
		c, width := firstByte(escaped)
		escaped = escaped[width:]
		switch {
		case c == ' ' && read == 0:
		case read == len(name):
			return c == '[' || c == 0
		case c == name[read], name[read] == '_' && (c == ' ' || c == '.' || c == '['):
			read++
		default:
			return false
		}
	}
	return read == len(name)
}

func firstByte(escaped []byte) (c byte, width int) {
	switch escaped[0] {
	case '+':
		return ' ', 1
	case '%':
		var decoded [1]byte
		if n, _ := hex.Decode(decoded[:], escaped[1:min(3, len(escaped))]); n == 1 {
			return decoded[0], 3
		}
	}
	return escaped[0], 1
}
