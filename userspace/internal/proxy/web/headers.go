package web

import (
	"net"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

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
	return slices.ContainsFunc(r.RequestHeaders, func(edit config.HeaderEdit) bool {
		return edit.Operation != config.Add && isSpelling(field.Name, edit.Name)
	})
}

// finishHead applies response_headers to a final head, an upstream's or our own, and counts it.
func (x *exchange) finishHead(head *message.Response) {
	x.grant.addCookies(head)
	for i := range x.route.ResponseHeaders {
		edit := &x.route.ResponseHeaders[i]
		if len(edit.Statuses) == 0 || holdsStatus(edit.Statuses, head.Status) {
			x.applyEdit(&head.Header, edit)
		}
	}
	x.countResponse(head.Status)
}

func (x *exchange) applyEdit(header *message.Header, edit *config.HeaderEdit) {
	if edit.Operation != config.Add {
		header.Delete(edit.Name)
	}
	if edit.Operation != config.Remove {
		header.AddBytes(edit.Name, x.expand(edit.Value))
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
