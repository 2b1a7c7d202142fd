package http1

import (
	"bytes"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// A reply's fields or chunk size that the strict parser refuses are rewritten here, if they have one
// reading, and go through that parser again. So mending can pass nothing that it would not.

// mendFields rewrites lines that a scanner has passed, with at most one field that frames the body.
// Unless framed is set, no body depends on that field, and it is left out if it is in doubt.
func mendFields(text []byte, framed bool) ([]byte, *message.Refusal) {
	lines, ok := unfold(text)
	if !ok {
		return nil, errField
	}
	var mended, lengths, codings []byte
	for _, line := range lines {
		name, value, found := bytes.Cut(line, []byte{':'})
		name = grammar.Trim(name)
		switch known := grammar.Lookup(name); {
		case !grammar.IsValue(name):
			return nil, errField
		case !found || !grammar.IsToken(name):
		case known == grammar.ContentLength:
			lengths = append(append(lengths, value...), ',')
		case known == grammar.TransferEncoding:
			codings = append(append(codings, value...), ',')
		default:
			mended = append(append(mended, name...), ':')
			mended = append(append(mended, grammar.MendValue(value)...), crlf...)
		}
	}
	mended, fault := appendOneFraming(mended, lengths, codings)
	if fault != nil && framed {
		return nil, fault
	}
	return append(mended, crlf...), nil
}

// unfold joins folded lines. It fails on a CR or a NUL within a line, where some parsers end it.
func unfold(text []byte) (lines [][]byte, ok bool) {
	for line, rest := cutLine(text); len(line) > 0; line, rest = cutLine(rest) {
		line = bytes.TrimRight(line, "\r")
		switch last := len(lines) - 1; {
		case len(line) == 0 || bytes.ContainsAny(line, "\r\x00"):
			return nil, false
		case line[0] != ' ' && line[0] != '\t':
			lines = append(lines, bytes.Clone(line))
		case last < 0:
			return nil, false
		default:
			lines[last] = append(append(lines[last], ' '), grammar.Trim(line)...)
		}
	}
	return lines, true
}

// appendOneFraming reduces two lists to one field or none. Chunks override a length (RFC 9112, 6.3).
func appendOneFraming(b, lengths, codings []byte) ([]byte, *message.Refusal) {
	chunked, ok := grammar.PlainCodings(codings)
	if !ok {
		return b, errCoding
	}
	if chunked {
		return append(b, "Transfer-Encoding: chunked\r\n"...), nil
	}
	length, ok := grammar.AgreedLength(lengths)
	switch {
	case !ok:
		return b, errLength
	case length < 0:
		return b, nil
	}
	return appendLength(b, length), nil
}

// mendSize strips a chunk's size line, with its ending, of all but the size. It returns nil for a line
// that may have been meant to end elsewhere.
func mendSize(line []byte) []byte {
	text, _ := cutLine(line)
	inQuotes := len(text) == len(line)-1 && bytes.Count(text, []byte{'"'})%2 == 1
	if inQuotes || !grammar.IsValue(text) {
		return nil
	}
	size := grammar.Trim(text)
	if end := bytes.IndexAny(size, "; \t"); end >= 0 {
		size = size[:end]
	}
	return grammar.TrimZeros(size)
}
