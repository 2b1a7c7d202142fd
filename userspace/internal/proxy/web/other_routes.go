package web

import (
	"bytes"
	"net/http"
)

// A request that is served as another must also pass the guards of the routes that this other would take.

func (x *exchange) admitCurrentTarget() bool {
	rawPath, _ := splitTarget(x.request.Target)
	return x.admitTarget(x.path, rawPath, (*exchange).admitAlso)
}

// admitPath is for an action that serves another decoded path than it was asked for.
func (x *exchange) admitPath(path []byte) bool {
	return bytes.Equal(path, x.path) || x.admitDecoded(path, (*exchange).admitAlso)
}

// admitScript is admitPath for a script. It does not run one whose own path has been given to files.
func (x *exchange) admitScript(path []byte) bool {
	return bytes.Equal(path, x.subject.Path) || x.admitDecoded(path, func(x *exchange, other *route) bool {
		if other.holdsNoScripts {
			x.fail(http.StatusNotFound, "")
			return false
		}
		return x.admitAlso(other)
	})
}

func (x *exchange) admitDecoded(path []byte, admit func(*exchange, *route) bool) bool {
	if t := x.router.trace; t != nil && !bytes.Equal(path, x.path) {
		t.substituted(path)
	}
	start := len(x.paths) // The path may lie in x.scratch, which a search uses.
	x.paths = append(x.paths, path...)
	middle := len(x.paths)
	x.paths = escapeFrom(append(x.paths, path...), middle, &inPath)
	return x.admitTarget(x.paths[start:middle], x.paths[middle:], admit)
}

// admitTarget asks the listener's routes, and the nested ones that the request has come through.
func (x *exchange) admitTarget(path, rawPath []byte, admit func(*exchange, *route) bool) bool {
	admitBelow := func(root *route) bool {
		found, ok := x.search(root, path, rawPath)
		return ok && admit(x, found.written) && (found.caseless == found.written || admit(x, found.caseless))
	}
	x.cleared = false
	if !admitBelow(x.listener.root) {
		return false
	}
	for _, nested := range x.nestings {
		if !admitBelow(nested) {
			return false
		}
	}
	x.cleared = true
	return true
}

// admitAlso applies the guards of another route than the one that acts.
func (x *exchange) admitAlso(other *route) bool {
	if t := x.router.trace; t != nil {
		t.alsoMeets(x, other)
	}
	if other.refusesTarget {
		x.route = other
		other.action.serve(x)
		return false
	}
	return x.admitClient(other) && x.admitToInternal(other) && x.chargeLimits(other) && x.authenticate(other)
}
