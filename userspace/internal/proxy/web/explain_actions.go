package web

import (
	"cmp"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A summarized action can say what it is: its key in the configuration, and its upstream if it has one.
type summarized interface {
	summary() (key, upstream string)
}

// A rehearsable action can go as far as it changes nothing. Any other is not run for an explanation.
type rehearsable interface {
	rehearse(x *exchange, t *trace)
}

func summarize(a action) (key, upstream string) {
	if a, can := a.(summarized); can {
		return a.summary()
	}
	return "", ""
}

// explained is the action that stands in for another in an explanation.
type explained struct{ action action }

func explaining(a action) action {
	if a, rewrites := a.(*rewriting); rewrites {
		return &rewriting{a.to, explained{a.action}}
	}
	return explained{a}
}

func (e explained) serve(x *exchange) {
	t := x.router.trace
	key, _ := summarize(e.action)
	if key != "" {
		t.step(report.RequestStep{Stage: "action", Name: key})
	}
	if a, can := e.action.(rehearsable); can {
		a.rehearse(x, t)
	} else {
		t.Answer = "whatever " + cmp.Or(key, "the action") + " answers"
	}
}

func (a *rewriting) summary() (string, string) { return summarize(a.action) }
func (a *proxy) summary() (string, string)     { return "proxy", a.name }
func (respond) summary() (string, string)      { return "respond", "" }
func (hangUp) summary() (string, string)       { return "respond", "" }
func (failure) summary() (string, string)      { return "respond", "" }
func (*filledReply) summary() (string, string) { return "respond", "" }
func (redirect) summary() (string, string)     { return "redirect", "" }
func (*rerouting) summary() (string, string)   { return "reroute", "" }
func (static) summary() (string, string)       { return "files", "" }
func (a *php) summary() (string, string)       { return "php", a.server.name }
func (*hubRoute) summary() (string, string)    { return "hub", "" }
func (connect) summary() (string, string)      { return "connect", "" }

// These only answer, or end in proxy.forward, which knows of traces.
func (a *proxy) rehearse(x *exchange, _ *trace)       { a.serve(x) }
func (a respond) rehearse(x *exchange, _ *trace)      { a.serve(x) }
func (a failure) rehearse(x *exchange, _ *trace)      { a.serve(x) }
func (a *filledReply) rehearse(x *exchange, _ *trace) { a.serve(x) }
func (a redirect) rehearse(x *exchange, _ *trace)     { a.serve(x) }
func (a *rerouting) rehearse(x *exchange, _ *trace)   { a.serve(x) }
func (a notFound) rehearse(x *exchange, _ *trace)     { a.serve(x) }
func (a hangUp) rehearse(x *exchange, _ *trace)       { a.serve(x) }

func (a static) rehearse(x *exchange, t *trace) {
	a.folder = t.lookInto(x, a.folder)
	a.serve(x)
}

func (a *php) rehearse(x *exchange, t *trace) {
	private := *a
	private.folder = t.lookInto(x, a.folder)
	private.serve(x)
	if last := &t.Steps[len(t.Steps)-1]; last.Stage == "upstream" && last.Name == a.server.name {
		for _, param := range x.cgi.params {
			if param.Name == "SCRIPT_FILENAME" {
				last.Detail = "runs " + string(param.Value)
			}
		}
	}
}

// lookInto returns a folder with the same files, that shares neither the copies nor the log of the one that serves.
func (t *trace) lookInto(x *exchange, folder *files.Folder) *files.Folder {
	t.Steps[len(t.Steps)-1].Detail = "below " + folder.Root
	t.aimAt(x, x.prefixedTarget())
	if !t.live {
		t.note("files were looked for as this user, and the engine's may have other permissions")
	}
	options := folder.Options
	options.Logger = x.router.shared.Logger
	return files.NewFolder(options)
}

// rehearse leaves alone what would subscribe or publish.
func (a *hubRoute) rehearse(x *exchange, t *trace) {
	switch method := x.request.Method; {
	case len(x.path) > maxChannelPath, method != http.MethodGet && method != http.MethodPost:
		a.serve(x)
	case method == http.MethodPost:
		t.Answer = "the message is published, if the token is right"
	case a.admitOrigin(x):
		t.Answer = "a subscription to the channel"
	}
}

func (connect) rehearse(_ *exchange, t *trace) {
	t.Answer = "a tunnel, if connect.allow covers the target and that answers"
}
