package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A destination is where a path leads.
type destination struct {
	written  *route
	caseless *route // with case ignored; written, if that could add no guard
}

func (x *exchange) chooseRoute() bool {
	x.subject = match.Request{Host: x.host, Method: x.request.Method, Client: x.client, Sender: x.request, Worker: x.worker}
	found, ambiguity := x.soleRouting()
	switch {
	case x.subject.Abandoned():
		x.writer.Abort()
		return false
	case ambiguity != "":
		x.fail(http.StatusBadRequest, ambiguity)
		return false
	}
	x.subject.Path, x.route = x.path, found.written
	if found.caseless != found.written {
		x.route = found.written.guardedAlsoBy(found.caseless)
	}
	return true
}

// soleRouting objects to a path whose route depends on whether ";" starts parameters. To a servlet
// container "/admin;x/y" is "/admin/y", and to other servers it is not.
// Parameters may be cut before or after decoding, which decides whether "%2F" ends them.
func (x *exchange) soleRouting() (found destination, ambiguity string) {
	defer x.subject.Finish()
	found = x.routingOf(x.path)
	if bytes.IndexByte(x.path, ';') >= 0 {
		received, _ := splitTarget(x.target)
		cutFirst, err := appendNormalPath(nil, appendWithoutParameters(nil, received))
		if err != nil || x.routingOf(cutFirst) != found || x.routingOf(appendWithoutParameters(nil, x.path)) != found {
			return found, "the path's route depends on the meaning of its semicolon"
		}
	}
	if x.lastDotMatters(found) {
		return found, "the path's route depends on the meaning of its last dot"
	}
	x.subject.Owe(x.stepsAhead())
	return found, ""
}

// stepsAhead estimates what a long path and long fields can cost the later stages, which walk the
// segments of one and the lists in the others.
func (x *exchange) stepsAhead() int {
	const stepsInPath, stepsInField, shortField = 16, 2, 128 // for a byte; in bytes
	steps := stepsInPath * len(x.path)
	for i := range x.request.Header.Fields {
		// Credentials are long in ordinary requests, and hold no list that is read here.
		if field := &x.request.Header.Fields[i]; len(field.Value) > shortField && !field.Is("Cookie") && !field.Is("Authorization") {
			steps += stepsInField * len(field.Value)
		}
	}
	return steps
}

// lastDotMatters reports whether a path such as "/a.sql/." may lead elsewhere for a server that reads
// it as "/a.sql". Others read "/a.sql/", as routes do.
func (x *exchange) lastDotMatters(found destination) bool {
	last := len(x.path) - 1
	if last < 1 || x.path[last] != '/' {
		return false
	}
	received, _ := splitTarget(x.target)
	return bytes.HasSuffix(received, []byte("/.")) && (bytes.IndexByte(x.path, ';') >= 0 || x.routingOf(x.path[:last]) != found)
}

// routingOf starts from x.route, which is still the listener's root.
func (x *exchange) routingOf(path []byte) destination {
	x.subject.Path = path
	written, caseHidesGuard := x.route.find(&x.subject)
	if !caseHidesGuard || len(path) == 0 {
		return destination{written, written}
	}
	x.scratch = match.AppendFolded(x.scratch[:0], path)
	x.subject.Folded = x.scratch
	caseless, _ := x.route.find(&x.subject)
	x.subject.Folded = nil
	return destination{written, caseless}
}

// find descends to the deepest route that matches. A group never falls through: if none of its
// children matches, the group itself is the route. It also reports whether case hides a guard in any
// list on the way, so that one site's guards cost the others nothing.
func (r *route) find(request *match.Request) (deepest *route, caseHidesGuard bool) {
	for {
		caseHidesGuard = caseHidesGuard || r.caseHidesGuard
		child, found := r.children.First(request)
		if !found {
			return r, caseHidesGuard
		}
		r = child
	}
}
