package http2

import (
	"bytes"
	"net/http"
	"sync"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/serving"
	"github.com/cutwater/cutwater/protocols/message"
)

// Limits on a head. They are those of HTTP/1.1, so a field's size is that of its line there.
const (
	maxPseudoSize    = serving.DefaultMaxLine // a server may give the path another bound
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

// pathExcess is how much a bound on the path adds to the bounds on whole heads.
func pathExcess(maxPath int) int { return max(maxPath-maxPseudoSize, 0) }

var sections = sync.Pool{New: func() any { return new(section) }}

// A section is a decoded header block. It belongs to the reading goroutine.
type section struct {
	pseudo, fields []field
	cookies        []byte // scratch for joining them
	size           int    // of all that was decoded, kept or not
	fieldsSize     int
	maxPath        int
	encodedSize    int
	sharableSize   int        // of the cookies and the long values
	claim          *headClaim // set if long values are to be shared
	unwanted       bool       // its fields were not kept, since it would be refused
	last           bool       // it ends the stream
	fault          *message.Refusal
}

func newSection(last bool, maxPath int) *section {
	s := sections.Get().(*section)
	s.last, s.maxPath = last, maxPath
	return s
}

func (s *section) release() {
	clear(s.pseudo)
	clear(s.fields)
	*s = section{pseudo: s.pseudo[:0], fields: s.fields[:0], cookies: s.cookies[:0]}
	sections.Put(s)
}

// add does constant work for a field, and keeps none after a fault.
func (s *section) add(f *field) {
	const maxPseudo = 4
	if s.unwanted {
		return
	}
	size := len(f.Name) + len(f.Value) + lineOverhead
	s.size += size
	switch {
	case s.fault != nil:
	case f.role < pseudoMethod:
		if s.fieldsSize += size; s.fieldsSize > maxHeaderSize {
			s.fault = errHeaderTooLarge
		}
		if len(f.Value) >= minShared || f.role == cookie {
			s.sharableSize += size
		}
		s.fields = append(s.fields, *f)
	case len(s.fields) > 0 || len(s.pseudo) == maxPseudo || len(f.Value) == 0:
		s.fault = errPseudoHeader
	case f.role == pseudoPath && len(f.Value) > s.maxPath, f.role != pseudoPath && len(f.Value) > maxPseudoSize:
		s.fault = errPathTooLong
	default:
		s.pseudo = append(s.pseudo, *f)
	}
}

// controls is what the fields that belong to the protocol say.
type controls struct {
	host                              []byte
	hosts                             int
	length                            int64
	trailers, continues, expectsOther bool
}

// parseFields adds the end-to-end fields to header, with the cookies joined.
func (s *section) parseFields(header *message.Header, limit int) (c controls, fault *message.Refusal) {
	c.length = message.UnknownLength
	for i := range s.fields {
		switch f := &s.fields[i]; {
		case f.role == misnamed || f.badValue:
			return c, errField
		case f.role == cookie:
			if len(s.cookies) > 0 && len(f.Value) > 0 {
				s.cookies = append(s.cookies, "; "...)
			}
			s.cookies = append(s.cookies, f.Value...)
			continue
		case f.role == endToEnd:
			s.keep(header, f.Name, f.Value, f.lasting)
		default:
			if fault = c.note(grammar.Lookup(f.Name), f.Value); fault != nil {
				return c, fault
			}
		}
		if limit--; limit < 0 {
			return c, errTooManyFields
		}
	}
	if len(s.cookies) > 0 {
		if limit == 0 {
			return c, errTooManyFields
		}
		s.keep(header, []byte("cookie"), s.cookies, false)
	}
	return c, nil
}

// keep adds a field to header. It borrows a value that is lasting, since nobody changes a value.
func (s *section) keep(header *message.Header, name, value []byte, lasting bool) {
	if s.claim != nil && len(value) >= minShared {
		value = s.claim.share(value, lasting)
	} else if !lasting {
		value = header.Keep(value)
	}
	header.Fields = append(header.Fields, message.Field{Name: header.Keep(name), Value: value})
}

func (c *controls) note(name grammar.Name, value []byte) *message.Refusal {
	switch name {
	case grammar.Host:
		c.host = value
		c.hosts++
	case grammar.ContentLength:
		length, ok := grammar.Number(value)
		if !ok || c.length != message.UnknownLength {
			return errLength
		}
		c.length = length
	case grammar.TE:
		if c.trailers = grammar.Is(value, "trailers"); !c.trailers {
			return errHopByHop
		}
	case grammar.Expect:
		c.continues = grammar.Is(value, "100-continue")
		c.expectsOther = c.expectsOther || !c.continues && len(value) > 0
	default:
		return errHopByHop
	}
	return nil
}

// A requestLine is a request's pseudo-headers. One that is absent is nil.
type requestLine struct{ method, scheme, authority, path []byte }

func (s *section) requestLine() (line requestLine, ok bool) {
	for i := range s.pseudo {
		f := &s.pseudo[i]
		var earlier []byte
		switch f.role {
		case pseudoMethod:
			earlier, line.method = line.method, f.Value
		case pseudoScheme:
			earlier, line.scheme = line.scheme, f.Value
		case pseudoAuthority:
			earlier, line.authority = line.authority, f.Value
		case pseudoPath:
			earlier, line.path = line.path, f.Value
		default:
			return line, false
		}
		if earlier != nil {
			return line, false
		}
	}
	if string(line.method) == http.MethodConnect {
		return line, line.scheme == nil && line.path == nil && line.authority != nil
	}
	return line, grammar.IsToken(line.method) && line.path != nil && (grammar.Is(line.scheme, "https") || grammar.Is(line.scheme, "http"))
}

// parseRequest fills r, all but its body. The method is set if it can be, whatever the fault.
func (s *section) parseRequest(r *message.Request) *message.Refusal {
	line, ok := s.requestLine()
	r.Method, r.Version = grammar.Method(line.method), message.HTTP2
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
	if fault = resolveTarget(r, &line, &c); fault != nil {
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

func resolveTarget(r *message.Request, line *requestLine, c *controls) *message.Refusal {
	host := line.authority
	if host == nil {
		host = c.host
	}
	r.Host, r.Target = r.Header.Keep(host), r.Header.Keep(line.path)
	port, ok := grammar.Authority(r.Host)
	if !ok || c.hosts > 1 || c.hosts == 1 && !bytes.EqualFold(host, c.host) {
		return errHost
	}
	switch {
	case r.Method == http.MethodConnect:
		r.Target, ok = r.Host, port != 0
	case string(line.path) == "*":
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
	if len(s.pseudo) != 1 || s.pseudo[0].role != pseudoStatus || len(s.pseudo[0].Value) != 3 {
		return errPseudoHeader
	}
	status, _ := grammar.Number(s.pseudo[0].Value)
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
