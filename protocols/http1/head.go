package http1

import (
	"bytes"
	"slices"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// Limits on a head. Sizes leave out the first line's ending and the empty last line.
const (
	maxStatusLine        = 8 << 10
	maxHeaderSize        = 64 << 10
	maxRequestFields     = 100
	maxReplyFields       = 500
	maxConnectionOptions = 32
	maxEmptyLines        = 8 // before the first line
)

const crlf = "\r\n"

// A scanner finds the end of a head or a trailer as its bytes arrive, and enforces the limits before
// anything is copied. It looks at each byte once, and its verdict does not depend on the pieces.
type scanner struct {
	maxFirstLine int
	fieldsLeft   int
	lenient      bool // the lines need not end alike
	bare         bool // a line has ended with LF alone
	inFields     bool // the first line is over, or there is none
	fields       int  // where the fields start
	line         int  // where the current line starts
	seen         int
}

// scan is given all the bytes so far. It returns the size of the head, or zero if it needs more.
func (s *scanner) scan(data []byte) (int, *message.Refusal) {
	for {
		end := len(data)
		if i := bytes.IndexByte(data[s.seen:], '\n'); i >= 0 {
			end = s.seen + i
		}
		s.seen = end
		switch {
		case !s.inFields && end > s.maxFirstLine+1:
			return 0, errLineTooLong
		case s.inFields && end-s.fields > maxHeaderSize+1:
			return 0, errHeaderTooLarge
		case end == len(data):
			return 0, nil
		}
		last := end // where the line's text ends
		if end > s.line && data[end-1] == '\r' {
			last--
		}
		if bare := last == end; bare != s.bare {
			if s.inFields && !s.lenient {
				return 0, errLineEnding
			}
			s.bare = true
		}
		switch {
		case !s.inFields:
			s.inFields, s.fields = true, end+1
		case last == s.line:
			return end + 1, nil
		case s.fieldsLeft == 0:
			return 0, errTooManyFields
		default:
			s.fieldsLeft--
		}
		s.line, s.seen = end+1, end+1
	}
}

// cutLine takes the first line off text that a scanner has passed.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text, '\n')
	line, rest = text[:end:end], text[end+1:]
	if end > 0 && line[end-1] == '\r' {
		return line[: end-1 : end-1], rest
	}
	return line, rest
}

func parseVersion(text []byte) (message.Version, *message.Refusal) {
	switch {
	case len(text) != len("HTTP/1.1") || string(text[:5]) != "HTTP/" || text[6] != '.' ||
		text[5]-'0' > 9 || text[7]-'0' > 9:
		return 0, errFirstLine
	case text[5] != '1':
		return 0, errVersion
	case text[7] == '0':
		return message.HTTP10, nil
	}
	return message.HTTP11, nil
}

// controls is what the fields that belong to the protocol say.
type controls struct {
	host, upgrade []byte
	keepAliveHint []byte
	length        int64
	hosts         int
	codings       int
	options       int

	hasLength, chunked                bool // chunked is the last coding
	close, keepAlive, upgrading       bool // options of Connection
	namesFields                       bool // Connection has some other option
	trailers, continues, expectsOther bool
}

// parseFields reads the lines that follow the first. End-to-end fields go to header and borrow text.
func (c *controls) parseFields(text []byte, header *message.Header) *message.Refusal {
	for line, rest := cutLine(text); len(line) > 0; line, rest = cutLine(rest) {
		field, ok := parseField(line)
		if !ok {
			return errField
		}
		if name := grammar.Lookup(field.Name); name.EndToEnd() {
			header.Fields = append(header.Fields, field)
		} else if fault := c.note(name, field.Value); fault != nil {
			return fault
		}
	}
	if c.namesFields {
		removeNamed(text, header)
	}
	return nil
}

// parseField admits no space before the name or the colon, which rules out folded lines too.
func parseField(line []byte) (message.Field, bool) {
	colon := grammar.TokenLength(line)
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return message.Field{}, false
	}
	value := slices.Clip(grammar.Trim(line[colon+1:]))
	return message.Field{Name: line[:colon:colon], Value: value}, grammar.IsValue(value)
}

func (c *controls) note(name grammar.Name, value []byte) *message.Refusal {
	switch name {
	case grammar.Host:
		c.host = value
		c.hosts++
	case grammar.ContentLength:
		length, ok := grammar.Number(value)
		if !ok || c.hasLength {
			return errLength
		}
		c.length, c.hasLength = length, true
	case grammar.TransferEncoding:
		c.codings += 1 + bytes.Count(value, []byte{','})
		if c.chunked {
			return errFraming
		}
		c.chunked = grammar.Is(grammar.Trim(value[bytes.LastIndexByte(value, ',')+1:]), "chunked")
	case grammar.Connection:
		return c.noteOptions(value)
	case grammar.KeepAlive:
		c.keepAliveHint = value
	case grammar.Upgrade:
		if c.upgrade == nil {
			c.upgrade = value
		}
	case grammar.TE:
		for len(value) > 0 && !c.trailers {
			var item []byte
			item, value = grammar.CutItem(value)
			c.trailers = grammar.Is(item, "trailers")
		}
	case grammar.Expect:
		for len(value) > 0 {
			var item []byte
			item, value = grammar.CutItem(value)
			known := grammar.Is(item, "100-continue")
			c.continues, c.expectsOther = c.continues || known, c.expectsOther || !known && len(item) > 0
		}
	}
	return nil
}

func (c *controls) noteOptions(list []byte) *message.Refusal {
	for len(list) > 0 {
		var option []byte
		option, list = grammar.CutItem(list)
		c.options++
		switch {
		case c.options > maxConnectionOptions:
			return errConnection
		case grammar.Is(option, "keep-alive"):
			c.keepAlive = true
		case grammar.Is(option, "close"):
			c.close = true
		case grammar.Is(option, "upgrade"):
			c.upgrading = true
		case grammar.TokenLength(option) != len(option):
			c.close = true // it can name no field, but may have meant this
		default:
			c.namesFields = true
		}
	}
	return nil
}

// removeNamed deletes the fields that Connection names. That is rare enough to afford a second pass.
func removeNamed(text []byte, header *message.Header) {
	for line, rest := cutLine(text); len(line) > 0; line, rest = cutLine(rest) {
		field, _ := parseField(line)
		for list := field.Value; len(list) > 0 && grammar.Lookup(field.Name) == grammar.Connection; {
			var option []byte
			option, list = grammar.CutItem(list)
			header.Delete(string(option))
		}
	}
}

// checkFraming refuses every message whose end is not given in exactly one way.
func (c *controls) checkFraming(version message.Version) *message.Refusal {
	switch {
	case c.codings == 0:
		return nil
	case c.hasLength || !c.chunked || version == message.HTTP10:
		return errFraming
	case c.codings > 1:
		return errCoding
	}
	return nil
}

// persists reports whether the sender will use the connection again.
func (c *controls) persists(version message.Version) bool {
	return !c.close && (version == message.HTTP11 || c.keepAlive)
}
