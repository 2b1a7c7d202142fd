package web

import (
	"cmp"
	"mime"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An errorPage is a file or a nested route. It shares a file's body with every route that inherits it.
type errorPage struct {
	*config.ErrorPage
	contentType string
	body        []byte
	route       *route
}

func (c *compiler) prepareErrorPages(to *conduct) (err error) {
	for i := range to.Errors {
		page := errorPage{ErrorPage: &to.Errors[i]}
		if page.Route == nil {
			page.contentType, page.body = cmp.Or(mime.TypeByExtension(filepath.Ext(page.File.Path)), plainText), c.secrets[page.File.Path]
		} else if page.route, err = c.nested(page.Route); err != nil {
			return err
		}
		to.errorPages = append(to.errorPages, page)
		to.intercepts, to.readsFields = to.intercepts || page.Intercept, to.readsFields || page.Route != nil
	}
	return nil
}

// fail sends an error of our own, with whatever fields x.head was given: the route's page for the
// status, or else one line. The reason is optional, and never quotes the client.
func (x *exchange) fail(status int, reason string) {
	if t := x.router.trace; t != nil {
		t.failed(status, reason)
	}
	if d := x.detour; d != nil && d.cause != 0 {
		if d.status != 0 { // A page that fails must not hide what it was to tell of.
			status, reason = d.cause, d.reason
		}
		x.failPlainly(status, reason)
	} else if page := x.pageFor(status, false); page != nil {
		x.sendPage(page, status, reason)
	} else {
		x.failPlainly(status, reason)
	}
}

func (x *exchange) failPlainly(status int, reason string) {
	line := strconv.AppendInt(x.scratch[:0], int64(status), 10)
	line = append(append(line, ' '), http.StatusText(status)...)
	if reason != "" {
		line = append(append(line, ": "...), reason...)
	}
	x.scratch = append(line, '\n')
	x.reply(status, x.head.Header.Keep(x.scratch))
}

// intercept reports whether a page stands in for an upstream's reply. It has then closed that, and answered the request.
func (x *exchange) intercept(reply message.Reply) bool {
	head := reply.Head()
	page := x.pageFor(head.Status, true)
	if page == nil || head.Status == http.StatusNotModified || x.detour != nil && x.detour.cause != 0 {
		return false
	}
	status := head.Status
	for _, field := range head.Header.Fields {
		keepsStatus := page.Status == config.KeepStatus
		if keepsStatus && slices.ContainsFunc([]string{"WWW-Authenticate", "Location", "Retry-After", "Allow"}, field.Is) {
			x.head.Header.AddBytes(string(field.Name), field.Value)
		}
	}
	discardArrived(reply)
	reply.Close()
	x.sendPage(page, status, "")
	return true
}

func (x *exchange) pageFor(status int, upstreams bool) *errorPage {
	for i := range x.route.errorPages {
		page := &x.route.errorPages[i]
		if holdsStatus(page.Statuses, status) && (page.Intercept || !upstreams) && (page.route == nil || x.canDivertTo(page.Route, status)) {
			return page
		}
	}
	return nil
}

// canDivertTo knows that a body can be sent only once. It also keeps a request from going on as it is while a
// guard has yet to pass it, as when the server that judges it is down, unless the page is for a guard's refusal.
func (x *exchange) canDivertTo(nested *config.Route, status int) bool {
	bodyIsSpent := x.forwarded && x.receivedBody != nil
	mayGoOn := x.cleared || status == http.StatusUnauthorized || status == http.StatusForbidden
	return !wantsTunnel(x.request) && x.request.Err() == nil && (!nested.TakesBody() || mayGoOn && !bodyIsSpent)
}

func (x *exchange) sendPage(page *errorPage, status int, reason string) {
	sent := cmp.Or(page.Status, status)
	if page.route == nil {
		x.replyAs(sent, page.contentType, page.body)
		return
	}
	x.detour, x.accelerated = &detour{cause: status, reason: reason, status: max(sent, 0)}, false
	x.detour.carry(&x.head.Header)
	x.head.Reset()
	x.takeBack()
	if !page.Route.TakesBody() {
		x.becomeGet()
	}
	if header := &x.request.Header; page.Status != config.OwnStatus {
		header.Fields = slices.DeleteFunc(header.Fields, isConditional)
	}
	x.divert(page.route)
}

// isConditional reports whether the field makes the reply depend on the state of one resource.
func isConditional(field message.Field) bool {
	return slices.ContainsFunc([]string{"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"}, field.Is)
}

func holdsStatus(ranges []config.Range, status int) bool {
	return slices.ContainsFunc(ranges, func(r config.Range) bool { return r.Contains(status) })
}
