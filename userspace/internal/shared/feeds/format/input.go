package format

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 64 << 10

// openText unpacks and decodes a file.
func openText(r io.Reader) (*bufio.Reader, error) {
	file := bufio.NewReaderSize(&bounded{source: r}, bufferBytes)
	var content io.Reader = file
	magic, err := file.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) == "\x1f\x8b" {
		if content, err = gzip.NewReader(file); err != nil {
			return nil, explain(err)
		}
	}
	content = transform.NewReader(&bounded{source: content}, encoding.BOMOverride(transform.Nop))
	return bufio.NewReaderSize(content, bufferBytes), nil
}

// bounded fails after MaxBytes, and explains its source's errors.
type bounded struct {
	source io.Reader
	count  int
}

func (b *bounded) Read(buffer []byte) (int, error) {
	n, err := b.source.Read(buffer)
	if b.count += n; b.count > MaxBytes {
		return 0, fmt.Errorf("the list is over %d MiB unpacked, which is the limit; use a shorter one", MaxBytes>>20)
	}
	return n, explain(err)
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return cutShort("its data ends early")
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("the list is damaged (%w); fetch it again", err)
	}
	return err
}

// line is a line that is not blank, without the space around it. Tabs at its
// start stay, because they may stand for empty cells.
type line struct {
	number int
	text   string
}

// lines reads lines that end in LF, CRLF or CR. After a failure it gives no more.
type lines struct {
	scanner *bufio.Scanner
	block   string // whole lines, made a string together to spare an allocation for each
	number  int
	ahead   []line // peeked at, not yet taken
	err     error
}

func newLines(text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, bufferBytes), maxLineBytes)
	scanner.Split(scanBlock)
	return &lines{scanner: scanner}
}

// scanBlock gives all the whole lines in data, never parting a CR from its LF.
func scanBlock(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	if !atEOF {
		end = 1 + bytes.LastIndexAny(bytes.TrimSuffix(data, []byte("\r")), "\r\n")
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// all takes the remaining lines.
func (l *lines) all(yield func(line) bool) {
	for {
		if next, ok := l.take(); !ok || !yield(next) {
			return
		}
	}
}

func (l *lines) take() (line, bool) {
	if len(l.ahead) == 0 {
		return l.read()
	}
	next := l.ahead[0]
	l.ahead = l.ahead[1:]
	return next, true
}

// peek returns the line that take would give after skipping some.
func (l *lines) peek(skip int) (line, bool) {
	for len(l.ahead) <= skip {
		next, ok := l.read()
		if !ok {
			return line{}, false
		}
		l.ahead = append(l.ahead, next)
	}
	return l.ahead[skip], true
}

// isLast reports whether the line of that number was read, and none follows it.
func (l *lines) isLast(number int) bool {
	if number != l.number {
		return false
	}
	_, more := l.peek(0)
	return !more
}

func (l *lines) read() (line, bool) {
	for l.err == nil && (l.block != "" || l.refill()) {
		var text string
		text, l.block, _ = strings.Cut(l.block, "\n")
		if l.number++; l.number > maxLines {
			l.err = fmt.Errorf("the list has over %d lines, which is the limit; use a shorter one", maxLines)
		} else if isBare(text) {
			return line{l.number, text}, true
		} else if text = strings.TrimRightFunc(text, isBlank); text != "" {
			return line{l.number, strings.TrimLeftFunc(text, func(r rune) bool { return r != '\t' && isBlank(r) })}, true
		}
	}
	return line{}, false
}

func (l *lines) refill() bool {
	if !l.scanner.Scan() {
		if l.err = l.scanner.Err(); errors.Is(l.err, bufio.ErrTooLong) {
			l.err = tooLong(l.number + 1)
		}
		return false
	}
	if l.block = l.scanner.Text(); strings.Contains(l.block, "\r") {
		l.block = lineEnds.Replace(l.block)
	}
	return true
}

func tooLong(line int) error {
	return fmt.Errorf("line %d is over %d MiB long, which is the limit; check that the source is an address list", line, maxLineBytes>>20)
}

// isBlank includes what pasting and joining files leave behind unseen.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// isBare is a quick test for text with digits at both ends, which needs no trimming.
func isBare(text string) bool { return startsWithDigit(text) && startsWithDigit(text[len(text)-1:]) }

func startsWithDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

func trim(text string) string { return strings.TrimFunc(text, isBlank) }

// uncomment returns what stands before a # or a semicolon.
func uncomment(text string) string {
	text, _, _ = strings.Cut(text, "#")
	text, _, _ = strings.Cut(text, ";")
	return trim(text)
}
