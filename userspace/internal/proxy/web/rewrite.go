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

// forcingGet changes the method, which may lead to another route as a target may.
type forcingGet struct{ action action }

func withTargetEdits(a action, source *config.Route) action {
	if source.Rewrite != nil && !source.Reroute {
		a = &rewriting{source.Rewrite, a}
	}
	if source.ForceGet {
		a = &forcingGet{a}
	}
	return a
}

func (a *rewriting) serve(x *exchange) {
	if x.retarget(x.rewritten(a.to)) && x.admitCurrentTarget() {
		a.action.serve(x)
	}
}

func (a *forcingGet) serve(x *exchange) {
	x.becomeGet()
	if x.admitCurrentTarget() {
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
	x.cleared = false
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
	x.nestings, x.cleared = append(x.nestings, nested), false
	if x.chooseAmong(nested) && x.enterRoute() {
		x.route.action.serve(x)
	}
}
