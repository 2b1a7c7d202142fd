package web

import (
	"net"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// prepareEdits finds what a route's header edits need.
func (c *compiler) prepareEdits(to *conduct) {
	for _, edit := range slices.Concat(to.RequestHeaders, to.ResponseHeaders) {
		to.readsFields = to.readsFields || edit.Value.ReadsFields()
		to.dropsFields = to.dropsFields || edit.Name == config.EveryField
		if edit.Operation == config.Replace {
			c.patterns.addReplaced(edit.From)
		}
	}
}

// dropFields takes out the client's fields that are not to be forwarded, before ours are added.
func (x *exchange) dropFields() {
	header := &x.request.Header
	if x.route.dropsFields {
		header.Fields = slices.Delete(header.Fields, 0, len(header.Fields))
	} else if x.listener.accelerates {
		header.Fields = slices.DeleteFunc(header.Fields, steersAcceleration)
	}
}

// editRequest applies request_headers. Host is no field of the header, but it may be set.
func (x *exchange) editRequest() {
	r := x.request
	if len(x.route.RequestHeaders) == 0 {
		return
	}
	r.Header.Fields = slices.DeleteFunc(r.Header.Fields, func(field message.Field) bool {
		return x.route.isImitation(field)
	})
	for i := range x.route.RequestHeaders {
		edit := &x.route.RequestHeaders[i]
		if len(edit.Name) == len("Host") && strings.EqualFold(edit.Name, "Host") {
			r.Host = r.Header.Keep(x.expand(edit.Value))
		} else {
			x.applyEdit(&r.Header, edit)
		}
	}
}

// isImitation reports whether the field is another spelling of one that request_headers sets or removes.
func (r *route) isImitation(field message.Field) bool {
	return slices.ContainsFunc(r.RequestHeaders, func(edit config.HeaderEdit) bool {
		return edit.Operation != config.Add && isSpelling(field.Name, edit.Name) && !field.Is(edit.Name)
	})
}

// overrides reports whether request_headers sets or removes this field, or one that it imitates.
func (r *route) overrides(field message.Field) bool {
	return r.dropsFields || slices.ContainsFunc(r.RequestHeaders, func(edit config.HeaderEdit) bool {
		return edit.Operation != config.Add && isSpelling(field.Name, edit.Name)
	})
}

// finishHead applies response_headers to a final head, an upstream's or our own, and counts it.
func (x *exchange) finishHead(head *message.Response) {
	if x.detour != nil {
		x.detour.finish(head)
	}
	x.grant.addCookies(head)
	for i := range x.route.ResponseHeaders {
		edit := &x.route.ResponseHeaders[i]
		if len(edit.Statuses) == 0 || holdsStatus(edit.Statuses, head.Status) {
			x.applyEdit(&head.Header, edit)
		}
	}
	if x.steering != nil {
		x.stick(head)
	}
	x.countResponse(head.Status)
}

func (x *exchange) applyEdit(header *message.Header, edit *config.HeaderEdit) {
	if edit.Operation == config.Replace {
		x.replace(header, edit)
		return
	}
	if edit.Operation != config.Add {
		header.Delete(edit.Name)
	}
	if edit.Operation == config.Remove {
		return
	}
	if value := x.expand(edit.Value); len(value) > 0 || !edit.Value.IsOptional() {
		header.AddBytes(edit.Name, value)
	}
}

// replace edits the first match in each of the field's values.
func (x *exchange) replace(header *message.Header, edit *config.HeaderEdit) {
	for i, field := range header.Fields {
		if !field.Is(edit.Name) {
			continue
		}
		if found := x.listener.patterns.replaced[edit.From].Capture(field.Value, &x.subject); found.Found() {
			x.captured = &x.groups
			x.groups.replaced = found
			before, after := found.Around()
			x.scratch = append(x.appendField(append(x.scratch[:0], before...), edit.Value), after...)
			header.Fields[i].Value = header.Keep(trimField(x.scratch))
		}
	}
}

// A headFinisher treats the head that a protocol's package writes as one of our own: it gets the
// fields of x.head and the route's, and is counted.
type headFinisher struct {
	message.ResponseWriter
	x *exchange
}

func (w headFinisher) WriteHead(head *message.Response) error {
	defer w.x.head.Reset()
	return w.ResponseWriter.WriteHead(w.finish(head))
}

func (w headFinisher) Takeover(head *message.Response) (net.Conn, error) {
	defer w.x.head.Reset()
	return w.ResponseWriter.Takeover(w.finish(head))
}

func (w headFinisher) finish(head *message.Response) *message.Response {
	head.Header.Fields = append(head.Header.Fields, w.x.head.Header.Fields...)
	w.x.finishHead(head)
	return head
}
