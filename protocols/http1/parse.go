package http1

import (
	"bytes"
	"math"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// parseRequest fills r, all but its body, from a head that a scanner has passed. It copies the head.
func parseRequest(head []byte, r *message.Request) (persists bool, fault *message.Refusal) {
	line, fields := cutLine(r.Header.Keep(head))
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
	if r.Method == http.MethodConnect && (c.hasLength || c.chunked) {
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
		// With a body it would be unclear where the new protocol starts, so the offer is ignored.
		if c.upgrading && r.Length == 0 && len(c.upgrade) > 0 {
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
	if _, ok := grammar.Authority(c.host); !ok || c.hosts > 1 {
		return errHost
	}
	return nil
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

// replyTerms is what a reply's head says of its connection.
type replyTerms struct {
	frame     framing // as the fields give it; the caller knows whether there is a body at all
	persists  bool
	keepAlive time.Duration // negative if it was not given
}

// parseResponse fills r from a head that a scanner has passed. It copies the head.
func parseResponse(head []byte, r *message.Response) (terms replyTerms, fault *message.Refusal) {
	line, fields := cutLine(r.Header.Keep(head))
	version, fault := parseStatusLine(line, r)
	if fault != nil {
		return terms, fault
	}
	var c controls
	if fault = c.parseFields(fields, &r.Header); fault != nil {
		return terms, fault
	}
	if fault = c.checkFraming(version); fault != nil {
		return terms, fault
	}
	if r.Status == http.StatusSwitchingProtocols || r.Status == http.StatusUpgradeRequired {
		r.Upgrade = c.upgrade
	}
	switch {
	case c.hasLength:
		terms.frame, r.Length = byLength, c.length
	case c.chunked:
		terms.frame, r.Length = byChunks, message.UnknownLength
	default:
		terms.frame, r.Length = byClose, message.UnknownLength
	}
	terms.persists, terms.keepAlive = c.persists(version), parseKeepAlive(c.keepAliveHint)
	return terms, nil
}

// parseKeepAlive returns the timeout among the parameters of a Keep-Alive field, or -1.
func parseKeepAlive(list []byte) time.Duration {
	for len(list) > 0 {
		var parameter []byte
		parameter, list = grammar.CutItem(list)
		name, value, _ := bytes.Cut(parameter, []byte{'='})
		seconds, ok := grammar.Number(bytes.Trim(value, " \t\""))
		if ok && grammar.Is(grammar.Trim(name), "timeout") {
			return time.Duration(min(seconds, math.MaxInt32)) * time.Second
		}
	}
	return -1
}

func parseStatusLine(line []byte, r *message.Response) (message.Version, *message.Refusal) {
	versionText, rest, _ := bytes.Cut(line, []byte{' '})
	code, reason, _ := bytes.Cut(rest, []byte{' '})
	status, _ := grammar.Number(code)
	if len(code) != 3 || status < 100 || !grammar.IsValue(reason) {
		return 0, errFirstLine
	}
	r.Status, r.Reason = int(status), reason
	return parseVersion(versionText)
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

// switches reports whether a response turns the connection into a byte stream.
func switches(method string, status int) bool {
	return status == http.StatusSwitchingProtocols || method == http.MethodConnect && status/100 == 2
}
