package fastcgi

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	maxHeadSize   = 64 << 10
	maxHeadFields = 500
)

var (
	errLargeHead = errors.New("the reply's head is over 64 KiB or 500 fields")
	errField     = errors.New("the reply is malformed: its head has a line that is no CGI field")
	errStatus    = errors.New("the reply is malformed: its Status is not one number from 200 to 999")
)

// headSize returns the size of the head with its empty line, or zero if text lacks that. An earlier
// call has seen the first so many bytes.
func headSize(text []byte, seen int) int {
	for end := seen; ; {
		i := bytes.IndexByte(text[end:], '\n')
		if i < 0 {
			return 0
		}
		end += i + 1
		before := bytes.TrimSuffix(text[:end-1], []byte("\r"))
		if len(before) == 0 || before[len(before)-1] == '\n' {
			return end
		}
	}
}

// parseHead fills r from a copy of a whole head (RFC 3875, section 6.3). Even a Location that is only a
// path goes to the client: to serve that path in its place would pass by the guards of its route.
func parseHead(text []byte, r *message.Response) error {
	if len(text) > maxHeadSize || bytes.Count(text, []byte("\n")) > maxHeadFields+1 {
		return errLargeHead
	}
	var room [32]byte
	lengths := room[:0]
	for line := range bytes.Lines(r.Header.Keep(text)) {
		field, err := parseField(line)
		known := grammar.Lookup(field.Name)
		switch {
		case err != nil:
			return err
		case field.Name == nil:
		case grammar.Is(field.Name, "status"):
			if err := parseStatus(field.Value, r); err != nil {
				return err
			}
		case known == grammar.ContentLength:
			lengths = append(append(lengths, field.Value...), ',')
		case known.EndToEnd():
			r.Header.Fields = append(r.Header.Fields, field)
		}
	}
	// The records frame the body, so a length that is in doubt can be done without.
	length, agreed := grammar.AgreedLength(lengths)
	if r.Length = length; !agreed {
		r.Length = message.UnknownLength
	}
	if r.Status == 0 {
		r.Status = http.StatusOK
		if len(r.Header.Get("Location")) > 0 {
			r.Status = http.StatusFound
		}
	}
	return nil
}

// parseField returns no name for a line that can be left out. It fails on one that was meant to continue
// another, to give a status, or to end elsewhere.
func parseField(line []byte) (message.Field, error) {
	line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	if len(line) == 0 {
		return message.Field{}, nil
	}
	if line[0] == ' ' || line[0] == '\t' || bytes.HasPrefix(line, []byte("HTTP/")) {
		return message.Field{}, errField
	}
	if !grammar.IsValue(line) {
		if bytes.ContainsAny(line, "\r\x00") {
			return message.Field{}, errField
		}
		line = grammar.MendValue(line)
	}
	name, value, found := bytes.Cut(line, []byte(":"))
	if name = grammar.Trim(name); !found || !grammar.IsToken(name) {
		return message.Field{}, nil
	}
	return message.Field{Name: name, Value: grammar.Trim(value)}, nil
}

func parseStatus(value []byte, r *message.Response) error {
	digits, reason, _ := bytes.Cut(value, []byte(" "))
	status, ok := grammar.Number(digits)
	if !ok || len(digits) != 3 || status < http.StatusOK || r.Status != 0 && r.Status != int(status) {
		return errStatus
	}
	r.Status, r.Reason = int(status), grammar.Trim(reason)
	return nil
}
