package web

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A trace is the account of one request that is being explained.
type trace struct {
	report.Request
	notes     []string
	live      bool // the limits' state is the real one
	upstreams map[string]*upstream.Group

	guards      []guard  // that have a step
	assumptions []string // on which the answer rests
}

func (t *trace) step(step report.RequestStep) { t.Steps = append(t.Steps, step) }

func (t *trace) note(text string) {
	if !slices.Contains(t.notes, text) {
		t.notes = append(t.notes, text)
	}
}

// stepAt names a route. Only those that the file has written have a line.
func stepAt(stage string, r *route, detail string) report.RequestStep {
	return report.RequestStep{Stage: stage, Name: labelOf(r, ""), File: r.file.Value(), Line: int(r.line), Detail: detail}
}

// chose notes where a search has led, and leaves x.route with an action that is safe to run.
func (t *trace) chose(x *exchange, found destination) {
	if client := x.client.address.String(); client != t.Client {
		t.Client = client
		t.step(report.RequestStep{Stage: "client", Name: client, Detail: "named by a trusted proxy"})
	}
	chosen := stepAt("route", found.written, "")
	switch {
	case found.written.line == 0:
		chosen = report.RequestStep{Stage: "route", Detail: "none matches"}
	case found.written.children != noChildren:
		chosen.Detail = "a group, none of whose routes matches"
	}
	if x.detour != nil {
		chosen.Stage = "error page"
	} else {
		t.Route, t.File, t.Line = chosen.Name, chosen.File, chosen.Line
		t.Action, t.Upstream = summarize(x.route.action)
	}
	t.step(chosen)
	if x.route != found.written {
		t.step(stepAt("guards of", found.caseless, "which matches if case is ignored"))
	}
	t.listGuards(x, x.route)
	t.listLength(x)

	standIn := *x.route
	standIn.action = explaining(x.route.action)
	x.route = &standIn
}

// alsoMeets notes a route whose guards apply although another acts.
func (t *trace) alsoMeets(x *exchange, other *route) {
	isActing := other.file == x.route.file && other.line == x.route.line && labelOf(other, "") == labelOf(x.route, "")
	switch {
	case other.refusesTarget:
		step := stepAt("guards of", other, "which the new path would take, and which refuses it")
		step.Outcome = report.OutcomeRefuse
		t.step(step)
	case other.line != 0 && !isActing:
		t.step(stepAt("guards of", other, "which the new path would take"))
		t.listGuards(x, other)
	}
}

func (t *trace) retargeted(x *exchange) {
	t.step(report.RequestStep{Stage: "rewrite", Name: string(x.request.Target)})
	t.aimAt(x, x.request.Target)
}

// substituted notes a path that an action serves in place of the request's.
func (t *trace) substituted(path []byte) {
	t.step(report.RequestStep{Stage: "serves", Name: string(path)})
}

// aimAt notes the latest target, unless it is that of an error's page.
func (t *trace) aimAt(x *exchange, target []byte) {
	if x.detour == nil {
		t.Target = string(target)
	}
}

// failed notes one of our own errors, which a page may yet stand in for.
func (t *trace) failed(status int, reason string) {
	t.step(report.RequestStep{Stage: "error", Name: statusLine(status), Detail: reason})
}

// forwarded stands in for the round trip to an upstream.
func (t *trace) forwarded(x *exchange, name string) {
	t.step(report.RequestStep{Stage: "upstream", Name: name, Detail: "gets " + x.request.Method + " " + string(x.request.Target)})
	t.aimAt(x, x.request.Target)
	if x.detour == nil {
		t.Upstream = name
	}
	allDown, refusal := t.upstreams[name].Outlook()
	if refusal != nil {
		x.failRoundTrip(refusal)
		return
	}
	t.Answer = "whatever the upstream answers"
	if allDown {
		t.note("the upstream's servers are all marked down, so 502 is likely; `cutwater upstreams` says why")
	}
	if x.detour != nil && x.detour.status != 0 {
		t.Status = x.detour.status
		t.note("the status changes if the upstream does not answer 200 for the error's page")
	}
	if x.listener.accelerates {
		t.note("the upstream may send the request on to an internal route, with X-Accel-Redirect")
	}
}

func (t *trace) noteChallenge(message.ResponseWriter, *message.Request) (answered bool) {
	t.note("while an ACME order waits for this path, it is answered ahead of any route")
	return false
}

// conclude gives a status only if it rests on no assumption.
func (t *trace) conclude() ipc.Explanation {
	if t.Status != 0 {
		t.Answer = statusLine(t.Status)
	} else if t.Answer == "" {
		t.Answer = "none: the connection is closed, or under HTTP/2 the stream is reset"
	}
	if t.Location != "" {
		t.Answer += ", Location: " + t.Location
	}
	if len(t.assumptions) > 0 {
		t.Status, t.Location = 0, ""
		t.Answer = fmt.Sprintf("%s, if %s", t.Answer, strings.Join(t.assumptions, " and "))
	}
	return ipc.Explanation{Request: t.Request, Notes: t.notes}
}

func statusLine(status int) string {
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
}
