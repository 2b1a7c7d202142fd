package http1

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// parseRequest fills r, all but its body, from a head that a scanner has passed. It copies the head.
func parseRequest(head []byte, r *message.Request) (persists bool, fault *message.Refusal) {
	line, fields := cutLine(r.Header.KeepLines(head))
	if fault = parseRequestLine(line, r); fault != nil {
		return false, fault
	}
	var c controls
	if fault = c.parseFields(fields, &r.Header); fault != nil {
		return false, fault
	}
	if fault = c.checkFraming(r.Version); fault != nil {
		return false, fault
	}
	if fault = c.checkHost(r.Version); fault != nil {
		return false, fault
	}
	if r.Method == http.MethodConnect && (c.length > 0 || c.chunked) {
		return false, errFraming
	}
	if r.Host == nil {
		r.Host = c.host
	}
	if r.Length = c.length; c.chunked {
		r.Length = message.UnknownLength
	}
	if r.Version == message.HTTP11 {
		if c.expectsOther {
			return false, errExpectation
		}
		// Servers do not look for a body in a GET, and would take it for the start of the new protocol.
		if c.upgrading && len(c.upgrade) > 0 && (r.Length == 0 || r.Method != http.MethodGet) {
			r.Upgrade = c.upgrade
		}
		r.AcceptsTrailers, r.ExpectsContinue = c.trailers, c.continues && r.Length != 0
	}
	return c.persists(r.Version), nil
}

func (c *controls) checkHost(version message.Version) *message.Refusal {
	if c.hosts == 0 && version == message.HTTP10 {
		return nil
	}
	if len(c.host) > 0 && c.host[0] == '[' {
		c.host = withoutZone(c.host)
	}
	if _, ok := grammar.Authority(c.host); !ok || c.hosts > 1 {
		return errHost
	}
	return nil
}

// withoutZone drops the zone of an IPv6 address, which means something only on the client's machine.
func withoutZone(host []byte) []byte {
	start, end := bytes.IndexByte(host, '%'), bytes.IndexByte(host, ']')
	if start < 0 || end < start || !grammar.IsToken(host[start:end]) {
		return host
	}
	return slices.Concat(host[:start], host[end:])
}

func parseRequestLine(line []byte, r *message.Request) (fault *message.Refusal) {
	first, last := grammar.TokenLength(line), bytes.LastIndexByte(line, ' ')
	if first == 0 || first >= last || line[first] != ' ' {
		return errFirstLine
	}
	if r.Version, fault = parseVersion(line[last+1:]); fault != nil {
		return fault
	}
	r.Method, r.Target = grammar.Method(line[:first]), line[first+1:last:last]
	if !grammar.IsTarget(r.Target) || !resolveTarget(r) {
		return errTarget
	}
	return nil
}

// resolveTarget checks the target's form. An authority in it replaces the Host field.
func resolveTarget(r *message.Request) bool {
	switch {
	case r.Method == http.MethodConnect:
		r.Host = r.Target
		port, _ := grammar.Authority(r.Target)
		return port != 0
	case r.Target[0] == '/':
		return true
	case string(r.Target) == "*":
		return r.Method == http.MethodOptions
	}
	return resolveAbsolute(r)
}

func resolveAbsolute(r *message.Request) bool {
	scheme, rest, _ := bytes.Cut(r.Target, []byte("://"))
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	r.Host, r.Target = rest[:end:end], rest[end:]
	switch {
	case len(r.Target) == 0 && r.Method == http.MethodOptions:
		r.Target = []byte("*")
	case len(r.Target) == 0 || r.Target[0] == '?':
		r.Target = append([]byte("/"), r.Target...)
	}
	_, ok := grammar.Authority(r.Host)
	return ok && (grammar.Is(scheme, "http") || grammar.Is(scheme, "https"))
}

// parseTrailer copies a trailer that a scanner has passed. Fields that would steer the protocol have
// no say this late, and are dropped.
func parseTrailer(text []byte, trailer *message.Header) *message.Refusal {
	for line, rest := cutLine(trailer.Keep(text)); len(line) > 0; line, rest = cutLine(rest) {
		field, ok := parseField(line)
		if !ok {
			return errField
		}
		if grammar.Lookup(field.Name).EndToEnd() {
			trailer.Fields = append(trailer.Fields, field)
		}
	}
	return nil
}
