package http1

import (
	"bytes"
	"strconv"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	maxChunkLine = 4 << 10
	// maxExtensionExcess is how far extensions, which are discarded, may outweigh the data.
	maxExtensionExcess = 16 << 10
)

type chunkPart uint8

const (
	sizeLine chunkPart = iota
	dataEnding
	trailerSection
	nothingMore
)

// A chunkParser reads what stands between the data of a chunked body.
type chunkParser struct {
	next    chunkPart
	excess  int64
	scanner scanner
	lenient bool // the body is a reply's
	mended  bool // something passed only for that reason
}

// advance consumes framing from what in has already, and returns the size of the next chunk. It
// returns zero when it needs more bytes or the body is over.
func (p *chunkParser) advance(in *input, trailer *message.Header) (size int64, fault *message.Refusal) {
	if p.next == dataEnding {
		switch {
		case bytes.HasPrefix(in.unread, []byte(crlf)):
			in.take(len(crlf))
		case p.lenient && bytes.HasPrefix(in.unread, []byte("\n")):
			in.take(1)
			p.mended = true
		case len(in.unread) < len(crlf):
			return 0, nil
		default:
			return 0, errChunk
		}
		p.next = sizeLine
	}
	if p.next == sizeLine {
		if size, fault = p.readSize(in); fault != nil {
			return 0, fault
		}
	}
	if p.next == trailerSection {
		n, fault := p.scanner.scan(in.unread)
		if n == 0 {
			return 0, fault
		}
		p.next = nothingMore
		return 0, p.readTrailer(in.take(n), trailer)
	}
	return size, nil
}

func (p *chunkParser) readSize(in *input) (int64, *message.Refusal) {
	end := bytes.IndexByte(in.unread, '\n')
	switch {
	case end >= maxChunkLine || end < 0 && len(in.unread) >= maxChunkLine:
		return 0, errChunkExtensions
	case end < 0:
		return 0, nil
	}
	line := in.take(end + 1)
	text, crEnded := bytes.CutSuffix(line, []byte(crlf))
	size, digits, ok := parseSize(text)
	if !ok && p.lenient {
		size, digits, ok = parseSize(mendSize(line))
		p.mended = true
	}
	switch {
	case !crEnded && !p.lenient:
		return 0, errLineEnding
	case !ok:
		return 0, errChunk
	}
	if p.excess = max(0, p.excess+int64(len(text)-digits)-size); p.excess > maxExtensionExcess {
		return 0, errChunkExtensions
	}
	p.next = dataEnding
	if size == 0 {
		p.next, p.scanner = trailerSection, scanner{inFields: true, fieldsLeft: maxRequestFields, lenient: p.lenient}
	}
	return size, nil
}

// parseSize reads a size line without its ending.
func parseSize(text []byte) (size int64, digits int, ok bool) {
	digits = grammar.TokenLength(text)
	if digits > 16 || !validExtensions(text[digits:]) {
		return 0, 0, false
	}
	number, err := strconv.ParseUint(string(text[:digits]), 16, 62)
	return int64(number), digits, err == nil
}

func (p *chunkParser) readTrailer(text []byte, trailer *message.Header) *message.Refusal {
	fault := parseTrailer(text, trailer)
	p.mended = p.mended || p.scanner.bare || fault != nil
	if fault == nil || !p.lenient {
		return fault
	}
	if text, fault = mendFields(text, false); fault != nil {
		return fault
	}
	trailer.Reset()
	return parseTrailer(text, trailer)
}

// validExtensions checks any number of ";name" and ";name=value", with spaces around the signs.
func validExtensions(text []byte) bool {
	for len(text) > 0 {
		rest, ok := cutSign(text, ';')
		name := grammar.TokenLength(rest)
		if !ok || name == 0 {
			return false
		}
		text = rest[name:]
		if rest, ok = cutSign(text, '='); ok {
			value := max(grammar.TokenLength(rest), quotedLength(rest))
			if value == 0 {
				return false
			}
			text = rest[value:]
		}
	}
	return true
}

func cutSign(text []byte, sign byte) (rest []byte, ok bool) {
	rest, ok = bytes.CutPrefix(bytes.TrimLeft(text, " \t"), []byte{sign})
	return bytes.TrimLeft(rest, " \t"), ok
}

// quotedLength returns the length of the quoted string that text starts with, or zero.
func quotedLength(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			if !grammar.IsValue(text[:i]) {
				return 0
			}
			return i + 1
		}
	}
	return 0
}
