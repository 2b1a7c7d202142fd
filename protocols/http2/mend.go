package http2

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// parseReplyFields is parseFields with a second try for fields that have one reading, such as those
// of a server that copies an HTTP/1 reply. Frames delimit the stream, so no other is in doubt.
func (s *section) parseReplyFields(header *message.Header, limit int) (controls, *message.Refusal) {
	c, fault := s.parseFields(header, limit)
	if fault == nil || fault.Status != http.StatusBadRequest {
		return c, fault
	}
	if fault = s.mend(); fault != nil {
		return c, fault
	}
	header.Reset()
	s.cookies = s.cookies[:0]
	return s.parseFields(header, limit)
}

// mend rewrites the fields as HTTP/2 wants them, and leaves out those that it does not allow.
func (s *section) mend() *message.Refusal {
	var mended []field
	var lengths []byte
	named := map[string]bool{} // by Connection
	for _, f := range s.fields {
		if !grammar.IsValue(f.Name) || bytes.ContainsAny(f.Value, "\r\n\x00") {
			return errField
		}
		name, value := grammar.Trim(f.Name), grammar.MendValue(f.Value)
		switch known := grammar.Lookup(name); {
		case known == grammar.ContentLength:
			lengths = append(append(lengths, value...), ',')
		case known == grammar.TransferEncoding:
			if _, ok := grammar.PlainCodings(value); !ok {
				return errHopByHop
			}
		case known == grammar.Connection:
			for option := range strings.SplitSeq(strings.ToLower(string(value)), ",") {
				named[strings.TrimSpace(option)] = true
			}
		case known.EndToEnd() && grammar.IsToken(name):
			mended = append(mended, newField(bytes.ToLower(name), value))
		}
	}
	mended = slices.DeleteFunc(mended, func(f field) bool { return named[string(f.Name)] })
	length, ok := grammar.AgreedLength(lengths)
	if !ok {
		return errLength
	}
	if length >= 0 {
		mended = append(mended, newField([]byte("content-length"), strconv.AppendInt(nil, length, 10)))
	}
	clear(s.fields)
	s.fields = append(s.fields[:0], mended...)
	return nil
}
