package web

import (
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// A detour is what one reply takes over from another that it stands in for: an error, or an upstream's X-Accel-Redirect.
type detour struct {
	fields message.Header
	cause  int // the error's status; 0 for X-Accel-Redirect
	reason string
	status int // replaces that of a successful reply; 0: none does
}

func (d *detour) carry(from *message.Header, names ...string) {
	for _, field := range from.Fields {
		if names == nil || slices.ContainsFunc(names, field.Is) {
			d.fields.AddBytes(string(field.Name), field.Value)
		}
	}
}

func (d *detour) finish(head *message.Response) {
	if d.cause == 0 && head.Status >= http.StatusBadRequest {
		return // what the upstream said of a file is not true of an error
	}
	if d.status != 0 && head.Status == http.StatusOK {
		head.Status, head.Reason = d.status, nil
		for _, name := range [...]string{"ETag", "Last-Modified", "Accept-Ranges"} { // they are the page's
			head.Header.Delete(name)
		}
	}
	head.Header.Fields = slices.DeleteFunc(head.Header.Fields, func(own message.Field) bool {
		return !own.Is("Set-Cookie") && d.fields.Has(string(own.Name))
	})
	head.Header.Fields = append(head.Header.Fields, d.fields.Fields...)
}

// rememberFields keeps the request's fields as they came. The first call counts.
func (x *exchange) rememberFields() {
	if !x.remembered {
		x.receivedFields, x.remembered = append(x.receivedFields[:0], x.request.Header.Fields...), true
	}
}

// fields returns the request's fields as they came.
func (x *exchange) fields() []message.Field {
	if x.remembered {
		return x.receivedFields
	}
	return x.request.Header.Fields
}

// takeBack undoes what forwarding did to a request that is to take another route.
func (x *exchange) takeBack() {
	r := x.request
	if x.forwarded {
		r.Header.Fields, r.Host = append(r.Header.Fields[:0], x.receivedFields...), x.receivedHost
		r.Target = x.currentTarget
	}
}

// becomeGet leaves the body for the protocol to skip.
func (x *exchange) becomeGet() {
	r := x.request
	if r.Method != http.MethodHead {
		r.Method = http.MethodGet
	}
	r.Body, r.Length, r.ExpectsContinue, r.Upgrade = nil, 0, false, nil
}
