package web

import (
	"fmt"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/auth"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// listGuards gives a step to each of a route's guards, those behind a refusal too. The stages decide the answer.
func (t *trace) listGuards(x *exchange, r *route) {
	if x.isDenied() {
		t.judged("ban or list", false, "the client is kept out")
	}
	if len(r.Allow) > 0 && r.Allows(x.client.address) {
		t.judged("allow", true, "the client is listed")
	} else if len(r.Allow) > 0 {
		t.judged("allow", false, "the client is not listed")
	}
	if r.Internal {
		t.judged("internal", false, "only an upstream's X-Accel-Redirect leads here")
	}
	for name, limit := range r.limits.Each() {
		if t.limit(name) == nil {
			t.listLimit(name, x.client.exempt(x.router.shared.Sources), limit.Peek(x.client.address))
		}
	}
	for _, g := range r.guards {
		if !slices.Contains(t.guards, g) {
			step, _ := foresee(x, g)
			t.guards = append(t.guards, g)
			t.step(step)
		}
	}
}

func (t *trace) listLength(x *exchange) {
	if length, most := x.request.Length, x.route.MaxBody; length > 0 && most > 0 {
		t.judged("max_body", length <= most, fmt.Sprintf("%d bytes, of at most %d", length, most))
	}
}

func (t *trace) judged(stage string, passes bool, detail string) {
	step := report.RequestStep{Stage: stage, Outcome: report.OutcomeRefuse, Detail: detail}
	if passes {
		step.Outcome = report.OutcomePass
	}
	t.step(step)
}

func (t *trace) listLimit(name string, exempt bool, p routing.Prospect) {
	state := report.RequestLimit{Name: name, Known: t.live || exempt, Exempt: exempt}
	step := report.RequestStep{Stage: "limit", Name: name, Outcome: report.OutcomePass}
	switch {
	case exempt:
		step.Detail = "the client is exempt"
	case !t.live:
		step.Outcome, step.Detail = report.OutcomeUnknown, "only a daemon knows its state"
	case p.Concurrent > 0 && p.UnderWay >= p.Concurrent:
		state.Exceeded, state.RetryAfter = true, int64(p.Wait/time.Second)
		step.Outcome, step.Detail = report.OutcomeRefuse, "exceeded until a request ends"
	case p.Wait > 0:
		state.Exceeded, state.RetryAfter = true, int64((p.Wait+time.Second-1)/time.Second)
		step.Outcome, step.Detail = report.OutcomeRefuse, fmt.Sprint("exceeded; the next request is admitted in ", time.Duration(state.RetryAfter)*time.Second)
	default:
		state.Remaining, step.Detail = p.Remaining, fmt.Sprintf("room for %d more at once", p.Remaining)
	}
	if p.Concurrent > 0 && t.live && !exempt {
		step.Detail += fmt.Sprintf("; %d under way, of at most %d", p.UnderWay, p.Concurrent)
	}
	t.Limits = append(t.Limits, state)
	t.step(step)
}

func (t *trace) limit(name string) *report.RequestLimit {
	for i := range t.Limits {
		if t.Limits[i].Name == name {
			return &t.Limits[i]
		}
	}
	return nil
}

// wait stands in for charging a limit. It goes by the state that was listed, so that the two agree under load.
func (t *trace) wait(name string) time.Duration {
	if state := t.limit(name); state != nil {
		return time.Duration(state.RetryAfter) * time.Second
	}
	return 0
}

// admit stands in for a guard. What cannot be known is assumed to pass.
func (t *trace) admit(x *exchange, g guard) bool {
	step, assumption := foresee(x, g)
	if step.Outcome != report.OutcomeUnknown {
		return g.admit(x)
	}
	t.assumptions = append(t.assumptions, assumption)
	return true
}

// foresee knows an outcome only where the guard would neither check a password nor ask a server.
func foresee(x *exchange, g guard) (step report.RequestStep, assumption string) {
	switch g := g.(type) {
	case basicAuth:
		field := "Authorization"
		if wantsTunnel(x.request) {
			field = "Proxy-Authorization"
		}
		if _, sent := auth.ParseBasic(authorization(&x.request.Header, field)); !sent {
			return report.RequestStep{Stage: "basic_auth", Outcome: report.OutcomeRefuse, Detail: "the request has no password"}, ""
		}
		return report.RequestStep{Stage: "basic_auth", Outcome: report.OutcomeUnknown, Detail: "the password is not checked"}, "the password is right"
	case *forwardAuth:
		return report.RequestStep{Stage: "forward_auth", Name: g.Host + g.Target, Outcome: report.OutcomeUnknown, Detail: "the server is not asked"},
			g.Host + " allows it"
	}
	return report.RequestStep{Stage: "guard", Outcome: report.OutcomeUnknown}, "the guard allows it"
}
