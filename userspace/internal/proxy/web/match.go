package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A destination is where a path leads.
type destination struct {
	written  *route
	caseless *route // with case ignored; written, if that could add no guard
}

// chooseRoute routes the current target, from the top of the listener's routes.
func (x *exchange) chooseRoute() bool {
	x.forgetNestings()
	chosen := x.chooseAmong(x.listener.root)
	x.routedPath, x.stats = x.path, x.route.stats
	return chosen
}

func (x *exchange) chooseAmong(root *route) bool {
	rawPath, _ := splitTarget(x.request.Target)
	found, ok := x.search(root, x.path, rawPath)
	if !ok {
		return false
	}
	x.subject.Path, x.route, x.prefixed, x.groups.valid = x.path, found.written, false, false
	if found.caseless != found.written {
		x.route = found.written.guardedAlsoBy(found.caseless)
	}
	if t := x.router.trace; t != nil {
		t.chose(x, found)
	}
	return true
}

// search finds where the request would lead with this path. If that is not certain, it answers the request.
func (x *exchange) search(root *route, path, rawPath []byte) (found destination, ok bool) {
	matched := x.subject.Path
	x.describe()
	s := search{root: root, subject: &x.subject, path: path, rawPath: rawPath, folded: x.scratch}
	found, ambiguity := s.soleDestination(&x.request.Header)
	x.scratch, x.subject.Path = s.folded, matched
	switch {
	case x.subject.Abandoned():
		x.writer.Abort()
	case x.subject.DiskErr() != nil:
		x.failFileTest()
	case ambiguity != "":
		x.fail(http.StatusBadRequest, ambiguity)
	default:
		ok = true
	}
	return found, ok
}

// describe shows matchers the request as it is now, but for its path.
func (x *exchange) describe() {
	x.subject = match.Request{Host: x.host, Method: x.request.Method, Client: x.client.address, Sender: x.request, Worker: x.worker}
	x.subject.Message, x.subject.URI, x.subject.Rerouted, x.subject.Disk = x.request, x.receivedTarget, x.reroutes > 0, x
	_, x.subject.Query, _ = bytes.Cut(x.request.Target, []byte("?"))
}

// A search tries each way in which a server might read one path. It answers nothing and charges no limit.
type search struct {
	root    *route
	subject *match.Request
	rawPath []byte // as the target spells it
	path    []byte // as routes match it
	folded  []byte // room for a path without case
}

// soleDestination objects to a path whose route depends on whether ";" starts parameters. To a servlet
// container "/admin;x/y" is "/admin/y", and to other servers it is not.
// Parameters may be cut before or after decoding, which decides whether "%2F" ends them.
func (s *search) soleDestination(header *message.Header) (found destination, ambiguity string) {
	defer s.subject.Finish()
	found = s.destinationOf(s.path)
	if bytes.IndexByte(s.path, ';') >= 0 {
		cutFirst, err := appendNormalPath(nil, appendWithoutParameters(nil, s.rawPath))
		if err != nil || s.destinationOf(cutFirst) != found || s.destinationOf(appendWithoutParameters(nil, s.path)) != found {
			return found, "the path's route depends on the meaning of its semicolon"
		}
	}
	if s.lastDotMatters(found) {
		return found, "the path's route depends on the meaning of its last dot"
	}
	s.subject.Owe(stepsAhead(s.path, header))
	return found, ""
}

// stepsAhead estimates what a long path and long fields can cost the later stages, which walk the
// segments of one and the lists in the others.
func stepsAhead(path []byte, header *message.Header) int {
	const stepsInPath, stepsInField, shortField = 16, 2, 128 // for a byte; in bytes
	steps := stepsInPath * len(path)
	for i := range header.Fields {
		// Credentials are long in ordinary requests, and hold no list that is read here.
		if field := &header.Fields[i]; len(field.Value) > shortField && !field.Is("Cookie") && !field.Is("Authorization") {
			steps += stepsInField * len(field.Value)
		}
	}
	return steps
}

// lastDotMatters reports whether a path such as "/a.sql/." may lead elsewhere for a server that reads
// it as "/a.sql". Others read "/a.sql/", as routes do.
func (s *search) lastDotMatters(found destination) bool {
	last := len(s.path) - 1
	if last < 1 || s.path[last] != '/' {
		return false
	}
	return bytes.HasSuffix(s.rawPath, []byte("/.")) && (bytes.IndexByte(s.path, ';') >= 0 || s.destinationOf(s.path[:last]) != found)
}

func (s *search) destinationOf(path []byte) destination {
	s.subject.Path = path
	written, caseHidesGuard := s.root.find(s.subject)
	if !caseHidesGuard || len(path) == 0 {
		return destination{written, written}
	}
	s.folded = match.AppendFolded(s.folded[:0], path)
	s.subject.Folded = s.folded
	caseless, _ := s.root.find(s.subject)
	s.subject.Folded = nil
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
