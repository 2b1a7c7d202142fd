package web

import (
	"bytes"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// redirect is the action that sends the client elsewhere.
type redirect struct{ *config.Redirect }

func (*compiler) redirect(source *config.Route) (action, error) {
	return redirect{source.Redirect}, nil
}

func (a redirect) serve(x *exchange) {
	x.redirect(a.Status, a.To)
}

func (x *exchange) redirect(status int, to config.Template) {
	location := x.expandURL(to)
	if len(location) > 1 && isSeparator(location[0]) && (to[0].Placeholder != config.Literal || !strings.HasPrefix(to[0].Text, "//")) {
		// The operator wrote a path. A client's "//elsewhere.example" must not make it name a host.
		location = location[len(location)-len(bytes.TrimLeft(location, `/\`))-1:]
		location[0] = '/'
	}
	x.head.Header.AddBytes("Location", location)
	x.reply(status, nil)
}
