package web

import (
	"bytes"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	maxReroutes = 10
	// maxTarget bounds a target that a rewrite or an upstream has made.
	maxTarget = 128 << 10
)

// rewriting changes the target before its action gets it.
type rewriting struct {
	to     config.Template
	action action
}

func withRewrite(a action, source *config.Route) action {
	if source.Rewrite == nil || source.Reroute {
		return a
	}
	return &rewriting{source.Rewrite, a}
}

func (a *rewriting) serve(x *exchange) {
	if !x.retarget(x.rewritten(a.to)) {
		return
	}
	rawPath, _ := splitTarget(x.request.Target)
	if x.admitTarget(x.path, rawPath) {
		a.action.serve(x)
	}
}

// rerouting is the action that routes a rewritten target again.
type rerouting struct{ to config.Template }

func (*compiler) reroute(source *config.Route) (action, error) {
	return &rerouting{source.Rewrite}, nil
}

func (a *rerouting) serve(x *exchange) { x.reroute(x.rewritten(a.to)) }

// rewritten returns the new target, in x.scratch.
func (x *exchange) rewritten(to config.Template) []byte {
	target := x.expandURL(to)
	if bytes.IndexByte(target, '?') < 0 {
		_, query := splitTarget(x.request.Target)
		target = append(target, query...)
	} else if last := target[len(target)-1]; last == '?' || last == '&' {
		target = target[:len(target)-1]
	}
	if len(target) == 0 || target[0] != '/' {
		target = append(target, 0)
		copy(target[1:], target)
		target[0] = '/'
	}
	x.scratch = target
	return target
}

// retarget makes a copy of target the current one.
func (x *exchange) retarget(target []byte) bool {
	if len(target) > maxTarget {
		x.fail(http.StatusRequestURITooLong, "the rewritten target is too long")
		return false
	}
	x.request.Target = x.request.Header.Keep(target)
	if t := x.router.trace; t != nil {
		t.retargeted(x)
	}
	return x.readTarget()
}

// reroute answers the request as the listener's routes answer another target.
func (x *exchange) reroute(target []byte) {
	if x.countReroute() && x.retarget(target) && x.chooseRoute() && x.enterRoute() {
		x.route.action.serve(x)
	}
}

func (x *exchange) countReroute() bool {
	if x.reroutes++; x.reroutes <= maxReroutes {
		return true
	}
	x.router.warn("a request was routed again too often; look for a loop of rewrites", x)
	x.failPlainly(http.StatusInternalServerError, "the request was routed again too often")
	return false
}

// divert answers the request by a nested route.
func (x *exchange) divert(nested *route) {
	if x.chooseAmong(nested) && x.enterRoute() {
		x.route.action.serve(x)
	}
}

// admitPath is for an action that serves another decoded path than it was asked for. The request must
// also pass the guards of the route that this path would take.
func (x *exchange) admitPath(path []byte) bool {
	if bytes.Equal(path, x.path) {
		return true
	}
	if t := x.router.trace; t != nil {
		t.substituted(path)
	}
	start := len(x.paths) // The path may lie in x.scratch, which a search uses.
	x.paths = append(x.paths, path...)
	middle := len(x.paths)
	x.paths = escapeFrom(append(x.paths, path...), middle, &inPath)
	return x.admitTarget(x.paths[start:middle], x.paths[middle:])
}

func (x *exchange) admitTarget(path, rawPath []byte) bool {
	found, ok := x.search(x.listener.root, path, rawPath)
	return ok && x.admitAlso(found.written) && (found.caseless == found.written || x.admitAlso(found.caseless))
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
