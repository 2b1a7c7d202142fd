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
	location := x.expand(a.To)
	if len(location) > 1 && isSeparator(location[0]) && !strings.HasPrefix(a.To[0].Text, "//") {
		// The operator wrote a path. A client's "//elsewhere.example" must not make it name a host.
		location = location[len(location)-len(bytes.TrimLeft(location, `/\`))-1:]
		location[0] = '/'
	}
	x.head.Header.AddBytes("Location", location)
	x.reply(a.Status, nil)
}
