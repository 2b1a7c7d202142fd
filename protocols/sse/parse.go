package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	// nameRoom is what a line may hold beside its value.
	nameRoom = len(byteOrderMark + "event: ")
)

// ErrTooLarge says that an event's data, or one line, is over Client.MaxEvent.
var ErrTooLarge = errors.New("sse: an event is too large")

// A position is what a client carries from one connection to the next.
type position struct {
	lastID string
	retry  time.Duration
}

// A parser reads the events of one connection.
type parser struct {
	position
	input *bufio.Reader
	limit int

	begun   bool // past the place of a byte order mark
	afterCR bool // an LF now would belong to the last line
	line    []byte

	// The event so far. Its id counts only once it is whole.
	id, kind string
	data     []byte
}

func newParser(input io.Reader, limit int, from position) *parser {
	return &parser{position: from, input: bufio.NewReader(input), limit: limit, id: from.lastID}
}

// next returns the next whole event. One that the input's end cuts short is discarded.
func (p *parser) next() (Event, error) {
	for {
		line, err := p.readLine()
		if err != nil {
			return Event{}, err
		}
		if len(line) > 0 {
			if err := p.takeField(line); err != nil {
				return Event{}, err
			}
			continue
		}
		kind, data := p.kind, p.data
		p.lastID, p.kind, p.data = p.id, "", p.data[:0]
		if len(data) > 0 {
			return Event{ID: p.lastID, Type: kind, Data: decode(data[:len(data)-1])}, nil
		}
	}
}

func (p *parser) takeField(line []byte) error {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "data":
		if len(p.data)+len(value) > p.limit {
			return ErrTooLarge
		}
		p.data = append(append(p.data, value...), '\n')
	case "event":
		p.kind = decode(value)
	case "id":
		if bytes.IndexByte(value, 0) < 0 {
			p.id = decode(value)
		}
	case "retry":
		if count, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			p.retry = time.Duration(count) * time.Millisecond
		}
	}
	return nil
}

func decode(text []byte) string { return strings.ToValidUTF8(string(text), "\uFFFD") }

// readLine does not wait to see whether an LF follows a CR, which would hold an event back.
func (p *parser) readLine() ([]byte, error) {
	p.line = p.line[:0]
	for {
		if _, err := p.input.Peek(1); err != nil {
			return nil, err
		}
		held, _ := p.input.Peek(p.input.Buffered()) // what is buffered can be peeked at and discarded
		if p.afterCR {
			if p.afterCR = false; held[0] == '\n' {
				_, _ = p.input.Discard(1)
				continue
			}
		}
		end := bytes.IndexAny(held, "\r\n")
		if end < 0 {
			end = len(held)
		}
		if len(p.line)+end-nameRoom > p.limit {
			return nil, ErrTooLarge
		}
		p.line = append(p.line, held[:end]...)
		_, _ = p.input.Discard(min(end+1, len(held)))
		if end < len(held) {
			p.afterCR = held[end] == '\r'
			break
		}
	}
	if !p.begun {
		p.begun = true
		return bytes.TrimPrefix(p.line, []byte(byteOrderMark)), nil
	}
	return p.line, nil
}
