package http1

import (
	"bytes"
	"math"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// replyTerms is what a reply's head says of its connection.
type replyTerms struct {
	frame     framing // as the fields give it, even if the reply can have no body
	persists  bool
	doubtful  bool          // the server may not end its messages where we do
	keepAlive time.Duration // negative if it was not given
}

// parseResponse fills r from a head that a scanner has passed. It copies the head.
func parseResponse(head []byte, method string, r *message.Response) (terms replyTerms, fault *message.Refusal) {
	line, fields := cutLine(r.Header.KeepLines(head))
	version, known, ok := parseStatusLine(line, r)
	if !ok {
		return terms, errFirstLine
	}
	var c controls
	mended := c.parseFields(fields, &r.Header) != nil || c.checkFraming(version) != nil
	if mended {
		if fields, fault = mendFields(fields, hasBody(method, r.Status)); fault != nil {
			return terms, fault
		}
		c, r.Header.Fields = controls{}, r.Header.Fields[:0]
		if fault = c.parseFields(fields, &r.Header); fault != nil {
			return terms, fault
		}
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
	// A server that announces a body where none can be may send it, and it would be read as the next reply.
	stray := (r.Status < http.StatusOK || r.Status == http.StatusNoContent) && (c.length > 0 || c.chunked)
	terms.doubtful = mended || !known || stray
	terms.persists, terms.keepAlive = c.persists(version), parseKeepAlive(c.keepAliveHint)
	return terms, nil
}

func hasBody(method string, status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified &&
		method != http.MethodHead && !grammar.Switches(method, status)
}

// parseStatusLine takes any spacing, and any version of two numbers. A reason that cannot be passed on
// is left out.
func parseStatusLine(line []byte, r *message.Response) (version message.Version, known, ok bool) {
	const prefix, digits = "HTTP/", 3
	if !bytes.HasPrefix(line, []byte(prefix)) {
		return 0, false, false
	}
	end := len(prefix) + grammar.TokenLength(line[len(prefix):])
	version, fault := parseVersion(line[:end])
	if fault != nil && !isVersionNumber(line[len(prefix):end]) {
		return 0, false, false
	}
	rest := grammar.Trim(line[end:])
	if len(rest) < digits || len(rest) > digits && rest[digits]-'0' <= 9 {
		return 0, false, false
	}
	status, _ := grammar.Number(rest[:digits])
	r.Status, r.Reason = int(status), grammar.Trim(rest[digits:])
	if !grammar.IsValue(r.Reason) {
		if bytes.ContainsRune(bytes.TrimRight(r.Reason, "\r"), '\r') {
			return 0, false, false // to the server it may have ended the line
		}
		r.Reason = nil
	}
	return version, fault == nil, status >= http.StatusContinue
}

func isVersionNumber(text []byte) bool {
	major, minor, _ := bytes.Cut(text, []byte{'.'})
	_, majorOK := grammar.Number(major)
	_, minorOK := grammar.Number(minor)
	return majorOK && minorOK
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
