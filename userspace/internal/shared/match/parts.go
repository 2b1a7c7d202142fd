package match

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/httpvalue"
)

// A Part is where in a request a matcher finds its values.
type Part uint8

// The parts of a request.
const (
	Field Part = iota
	Cookie
	Parameter
	URI
	QueryString
	ClientCert
	authority
	upgrade
)

var partLabels = [...]string{
	Field: "header", Cookie: "cookie", Parameter: "query", authority: "header", upgrade: "header",
	URI: "uri", QueryString: "query_string", ClientCert: "client_cert",
}

// stepsForCookie is the cost of passing over one. Long cookies are ordinary, and cost little more than short ones.
const stepsForCookie = 4

// repeats reports whether a request may have several values under one name.
func (p Part) repeats() bool { return p <= Parameter }

// holding returns the part that has the name, since a message keeps two fields outside its header.
func (p Part) holding(name string) Part {
	switch {
	case p == Field && name == "host":
		return authority
	case p == Field && name == "upgrade":
		return upgrade
	}
	return p
}

// read tallies the request's values. A loose reading is that of the servers that depart from the standard.
func (m *valueMatcher) read(r *Request, loosely bool) (found tally) {
	switch m.part {
	case Field:
		m.readFields(&found, r, loosely)
	case Cookie:
		m.readCookies(&found, r, loosely)
	case Parameter:
		m.readQuery(&found, r, loosely)
	case authority:
		m.countUnlessEmpty(&found, r.Message.Host, r)
	case upgrade:
		m.countUnlessEmpty(&found, r.Message.Upgrade, r)
	case URI:
		m.count(&found, r.URI, r)
	case QueryString:
		m.count(&found, r.Query, r)
	case ClientCert:
		if subject, verified := verifiedSubject(r.Message.Peer); verified {
			m.count(&found, subject, r)
		}
	}
	return found
}

func (m *valueMatcher) countUnlessEmpty(found *tally, value []byte, r *Request) {
	if len(value) > 0 {
		m.count(found, value, r)
	}
}

func (m *valueMatcher) readFields(found *tally, r *Request, loosely bool) {
	fields := r.Message.Header.Fields
	r.spend(len(fields))
	for _, f := range fields {
		if f.Is(m.name) || loosely && isSameVariable(f, m.name) {
			m.count(found, f.Value, r)
		}
	}
}

// isSameVariable reports whether CGI and its heirs take the field for one of that name: they spell "-" as "_".
func isSameVariable(f message.Field, name string) bool {
	if len(f.Name) != len(name) {
		return false
	}
	spelt := func(c byte) byte {
		if c == '-' {
			return '_'
		}
		if 'A' <= c && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}
	for i, c := range f.Name {
		if spelt(c) != spelt(name[i]) {
			return false
		}
	}
	return true
}

// buffers hold decoded values for regular expressions.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (m *valueMatcher) countUnescaped(found *tally, value []byte, r *Request) {
	if !bytes.ContainsAny(value, "%+") {
		m.count(found, value, r)
		return
	}
	r.spend(len(value))
	if len(m.expressions) == 0 {
		found.add(m.Present || slices.ContainsFunc(m.Texts, func(text string) bool { return httpvalue.Spells(value, text) }))
		return
	}
	buffer := buffers.Get().(*[]byte)
	*buffer = httpvalue.AppendUnescaped((*buffer)[:0], value)
	m.count(found, *buffer, r)
	buffers.Put(buffer)
}

// readCookies loosely decodes a value, and reads a name as PHP does.
func (m *valueMatcher) readCookies(found *tally, r *Request, loosely bool) {
	fields := r.Message.Header.Fields
	for i := range fields {
		if fields[i].Is("Cookie") {
			r.spend(stepsForCookie * (1 + bytes.Count(fields[i].Value, []byte(";"))))
		}
	}
	for name, value := range httpvalue.Cookies(fields) {
		switch {
		case string(name) != m.name:
			if loosely && httpvalue.SpellsForPHP(name, m.name) {
				m.countUnescaped(found, value, r)
			}
		case !loosely:
			m.count(found, value, r)
		case m.stance == broad: // an exception must hold for a value that is written as clients send it
			m.countUnescaped(found, value, r)
		}
	}
}

// readQuery loosely reads names as PHP does, and lets a semicolon part two parameters.
func (m *valueMatcher) readQuery(found *tally, r *Request, loosely bool) {
	r.spend(len(r.Query)) // separators alone yield no parameter, but take time
	m.readParameters(found, r.Query, r, loosely)
	if loosely && bytes.IndexByte(r.Query, ';') >= 0 {
		for piece := range bytes.SplitSeq(r.Query, []byte(";")) {
			m.readParameters(found, piece, r, loosely)
		}
	}
}

func (m *valueMatcher) readParameters(found *tally, query []byte, r *Request, loosely bool) {
	for name, value := range httpvalue.Parameters(query) {
		if httpvalue.Spells(name, m.name) || loosely && httpvalue.SpellsForPHP(name, m.name) {
			m.countUnescaped(found, value, r)
		}
	}
}
