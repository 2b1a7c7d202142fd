package http2

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// Limits on a head. They are those of HTTP/1.1, so a field's size is that of its line there.
const (
	maxPath          = 8 << 10
	maxHeaderSize    = 64 << 10
	maxRequestFields = 100
	maxReplyFields   = 500
	lineOverhead     = len(": \r\n")
	// advertisedHeaderSize is generous, so that a client sends what is too large and gets a 431 to show.
	advertisedHeaderSize = 2 * maxHeaderSize
)

// Limits on a header block, beyond which the connection ends.
const (
	maxBlockFrames = 64
	maxBlockSize   = 256 << 10
	maxDecodedSize = 1 << 20
)

var sections = sync.Pool{New: func() any { return new(section) }}

// A section is a decoded header block. It belongs to the reading goroutine.
type section struct {
	pseudo, fields []hpack.HeaderField
	cookies        []byte // scratch for joining them
	size           int    // of all that was decoded, kept or not
	fieldsSize     int
	encodedSize    int
	sharableSize   int        // of the cookies and the long values
	claim          *headClaim // set if long values are to be shared
	unwanted       bool       // its fields were not kept, since it would be refused
	last           bool       // it ends the stream
	fault          *message.Refusal
}

func newSection(last bool) *section {
	s := sections.Get().(*section)
	s.last = last
	return s
}

func (s *section) release() {
	clear(s.pseudo)
	clear(s.fields)
	*s = section{pseudo: s.pseudo[:0], fields: s.fields[:0], cookies: s.cookies[:0]}
	sections.Put(s)
}

// add does constant work for a field, and keeps none after a fault.
func (s *section) add(field hpack.HeaderField) {
	const maxPseudo = 4
	size := len(field.Name) + len(field.Value) + lineOverhead
	s.size += size
	switch {
	case s.fault != nil:
	case !field.IsPseudo():
		if s.fieldsSize += size; s.fieldsSize > maxHeaderSize {
			s.fault = errHeaderTooLarge
		}
		if len(field.Value) >= minShared || field.Name == "cookie" {
			s.sharableSize += size
		}
		s.fields = append(s.fields, field)
	case len(s.fields) > 0 || len(s.pseudo) == maxPseudo || field.Value == "":
		s.fault = errPseudoHeader
	case len(field.Value) > maxPath:
		s.fault = errPathTooLong
	default:
		s.pseudo = append(s.pseudo, field)
	}
}

// controls is what the fields that belong to the protocol say.
type controls struct {
	host                              string
	hosts                             int
	length                            int64
	trailers, continues, expectsOther bool
}

// parseFields copies the end-to-end fields to header, with the cookies joined.
func (s *section) parseFields(header *message.Header, limit int) (c controls, fault *message.Refusal) {
	c.length = message.UnknownLength
	for _, field := range s.fields {
		name := grammar.Lookup([]byte(field.Name))
		switch {
		case !wellFormed(field):
			return c, errField
		case field.Name == "cookie":
			if len(s.cookies) > 0 && field.Value != "" {
				s.cookies = append(s.cookies, "; "...)
			}
			s.cookies = append(s.cookies, field.Value...)
			continue
		case name.EndToEnd() && s.shares(len(field.Value)):
			// The decoder's string is kept as it is, so that it does not become garbage. Nobody changes a value.
			addBorrowed(header, field.Name, s.claim.share(unsafe.Slice(unsafe.StringData(field.Value), len(field.Value)), true))
		case name.EndToEnd():
			header.Add(field.Name, field.Value)
		default:
			if fault = c.note(name, field.Value); fault != nil {
				return c, fault
			}
		}
		if limit--; limit < 0 {
			return c, errTooManyFields
		}
	}
	switch {
	case len(s.cookies) == 0:
	case limit == 0:
		return c, errTooManyFields
	case s.shares(len(s.cookies)):
		addBorrowed(header, "cookie", s.claim.share(s.cookies, false))
	default:
		header.AddBytes("cookie", s.cookies)
	}
	return c, nil
}

func (s *section) shares(length int) bool { return s.claim != nil && length >= minShared }

func addBorrowed(header *message.Header, name string, value []byte) {
	header.Fields = append(header.Fields, message.Field{Name: header.Keep([]byte(name)), Value: value})
}

func wellFormed(field hpack.HeaderField) bool {
	for _, c := range []byte(field.Name) {
		if 'A' <= c && c <= 'Z' {
			return false
		}
	}
	value := []byte(field.Value)
	return grammar.IsToken(field.Name) && grammar.IsValue(value) && len(grammar.Trim(value)) == len(value)
}

func (c *controls) note(name grammar.Name, value string) *message.Refusal {
	switch name {
	case grammar.Host:
		c.host = value
		c.hosts++
	case grammar.ContentLength:
		length, ok := grammar.Number([]byte(value))
		if !ok || c.length != message.UnknownLength {
			return errLength
		}
		c.length = length
	case grammar.TE:
		if c.trailers = grammar.Is([]byte(value), "trailers"); !c.trailers {
			return errHopByHop
		}
	case grammar.Expect:
		c.continues = grammar.Is([]byte(value), "100-continue")
		c.expectsOther = c.expectsOther || !c.continues && value != ""
	default:
		return errHopByHop
	}
	return nil
}

// A requestLine is a request's pseudo-headers. One that is absent is empty.
type requestLine struct{ method, scheme, authority, path string }

func (s *section) requestLine() (line requestLine, ok bool) {
	for _, field := range s.pseudo {
		var earlier string
		switch field.Name {
		case ":method":
			earlier, line.method = line.method, field.Value
		case ":scheme":
			earlier, line.scheme = line.scheme, field.Value
		case ":authority":
			earlier, line.authority = line.authority, field.Value
		case ":path":
			earlier, line.path = line.path, field.Value
		default:
			return line, false
		}
		if earlier != "" {
			return line, false
		}
	}
	if line.method == http.MethodConnect {
		return line, line.scheme == "" && line.path == "" && line.authority != ""
	}
	scheme := []byte(line.scheme)
	return line, grammar.IsToken(line.method) && line.path != "" && (grammar.Is(scheme, "https") || grammar.Is(scheme, "http"))
}

// parseRequest fills r, all but its body. The method is set if it can be, whatever the fault.
func (s *section) parseRequest(r *message.Request) *message.Refusal {
	line, ok := s.requestLine()
	r.Method, r.Version = line.method, message.HTTP2
	if s.fault != nil {
		return s.fault
	}
	if !ok {
		return errPseudoHeader
	}
	c, fault := s.parseFields(&r.Header, maxRequestFields)
	if fault != nil {
		return fault
	}
	if fault = resolveTarget(r, line, &c); fault != nil {
		return fault
	}
	switch r.Length = c.length; {
	case s.last && c.length > 0:
		return errWrongLength
	case c.expectsOther:
		return errExpectation
	case s.last:
		r.Length = 0
	}
	r.AcceptsTrailers, r.ExpectsContinue = c.trailers, c.continues && r.Length != 0
	return nil
}

func resolveTarget(r *message.Request, line requestLine, c *controls) *message.Refusal {
	host := cmp.Or(line.authority, c.host)
	r.Host, r.Target = r.Header.Keep([]byte(host)), r.Header.Keep([]byte(line.path))
	port, ok := grammar.Authority(r.Host)
	if !ok || c.hosts > 1 || c.hosts == 1 && !strings.EqualFold(host, c.host) {
		return errHost
	}
	switch {
	case r.Method == http.MethodConnect:
		r.Target, ok = r.Host, port != 0
	case line.path == "*":
		ok = r.Method == http.MethodOptions
	default:
		ok = line.path[0] == '/' && grammar.IsTarget(r.Target)
	}
	if !ok {
		return errTarget
	}
	return nil
}

// parseResponse fills r. Its length is the declared one: the caller knows whether there is a body.
func (s *section) parseResponse(r *message.Response) *message.Refusal {
	if s.fault != nil {
		return s.fault
	}
	if len(s.pseudo) != 1 || s.pseudo[0].Name != ":status" || len(s.pseudo[0].Value) != 3 {
		return errPseudoHeader
	}
	status, _ := grammar.Number([]byte(s.pseudo[0].Value))
	if status < http.StatusContinue || status == http.StatusSwitchingProtocols {
		return errPseudoHeader
	}
	c, fault := s.parseReplyFields(&r.Header, maxReplyFields)
	r.Status, r.Length = int(status), c.length
	return fault
}

// parseTrailer drops the fields that would steer the protocol, since they have no say this late.
func (s *section) parseTrailer(trailer *message.Header, isReply bool) *message.Refusal {
	if len(s.pseudo) > 0 {
		return errPseudoHeader
	}
	if s.fault != nil {
		return s.fault
	}
	if isReply {
		_, fault := s.parseReplyFields(trailer, maxRequestFields)
		return fault
	}
	_, fault := s.parseFields(trailer, maxRequestFields)
	return fault
}
