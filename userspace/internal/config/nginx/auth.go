package nginx

import (
	"net/http"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// sentToAuthServers has the fields of forward_auth's subrequest, each with the values that mean the same.
var sentToAuthServers = map[string][]string{
	"x-original-uri": {"{uri}"}, "x-forwarded-uri": {"{uri}"}, "x-original-method": {"{method}"}, "x-forwarded-method": {"{method}"},
	"x-original-url":   {"{scheme}://{header.Host}{uri}", "{scheme}://{host}{uri}"},
	"x-forwarded-host": {"{host}", "{header.Host}"}, "x-forwarded-proto": {"{scheme}"}, "x-forwarded-for": {"{client}"}, "x-real-ip": {"{client}"},
}

// needlessToAuthServers only repeat, for the server's own links, what the subrequest says in other fields.
var needlessToAuthServers = strings.Fields("x-scheme x-forwarded-port x-forwarded-server x-forwarded-ssl x-auth-request-redirect")

// askServer turns auth_request into forward_auth.
func (x *run) askServer(d *directive) {
	place := x.locationOf(d.Args[0])
	asking := x.enter(place)
	asking.choices, asking.route, asking.path, asking.query = x.choices, new(route), text(d.Args[0]), nil
	asking.inError = true
	if place != x.top {
		asking.play(place.script)
	}
	pass := asking.handler()
	if place.isBroken || asking.isDone() || asking.isRewritten || pass == nil || pass.Name != "proxy_pass" {
		x.refuse(d, "Cutwater can ask only a location that has a plain proxy_pass")
		return
	}
	auth := outline.Of("url", asking.authURL(pass, d.Args[0]))
	asking.settleQuestion(auth)
	for _, set := range x.conf.all("auth_request_set") {
		x.variables[variableName(set.Args[0])] = interpolate(set.Args[1], func(name string) value {
			if field, found := strings.CutPrefix(name, "upstream_http_"); found {
				return placeholder("auth." + headerName(field))
			}
			return x.variable(name)
		})
	}
	if page, found := x.errorPageFor(http.StatusUnauthorized); found {
		x.signIn(auth, page)
	}
	x.route.settings.Set("forward_auth", simplest(auth, "url"))
}

// settleQuestion carries the fields that the location of auth_request sets or clears.
func (x *run) settleQuestion(auth *outline.Map) {
	if x.conf.word("proxy_pass_request_headers", "on") == "off" {
		x.refuse(x.conf.one("proxy_pass_request_headers"), "forward_auth cannot leave out all of the client's fields")
	}
	var omitted []string
	for _, d := range x.conf.all("proxy_set_header") {
		name := strings.ToLower(d.Args[0])
		if isFraming(name) || slices.Contains(needlessToAuthServers, name) || name == "host" && d.Args[1] == "$proxy_host" {
			continue
		}
		sent := x.expand(d.Args[1])
		_, isConstant := sent.constant()
		switch {
		case name == "host" && len(sent) > 0 && (isConstant || sent.is("host") || sent.is("header.Host")):
			auth.Set("host", sent.String())
		case len(sent) == 0 && (name == "host" || name == "proxy"):
		case len(sent) == 0:
			omitted = append(omitted, d.Args[0])
		case !sent.is("header."+headerName(name)) && !slices.Contains(sentToAuthServers[name], sent.String()):
			x.refuse(d, "forward_auth cannot send this field")
		}
	}
	if omitted != nil {
		auth.Set("omit_headers", outline.OneOrAll(omitted))
	}
}

func (x *run) authURL(pass *directive, asked string) string {
	to := x.destinationOf(pass)
	path, isConstant := to.uri.constant()
	switch {
	case !isConstant:
		x.refuse(pass, "the URL of forward_auth cannot depend on the request")
	case path == "":
		path = asked
	case !to.varies:
		path += strings.TrimPrefix(asked, x.place.path)
	}
	address := to.address
	if group := x.groups[strings.ToLower(address)]; group != nil {
		servers := slices.DeleteFunc(slices.Clone(group.Block), func(d *directive) bool { return d.Name != "server" || len(d.Args) == 0 })
		if len(servers) != 1 {
			x.refuse(pass, "forward_auth asks one server, and not a group")
			return ""
		}
		address = servers[0].Args[0]
	}
	if strings.HasPrefix(address, "unix:") {
		path = ":" + path
	}
	return serverURL(to.scheme, address) + path
}

// signIn carries an error_page for 401 that redirects, since the answers of forward_auth get no error page.
func (x *run) signIn(auth *outline.Map, page errorPage) {
	y := *x
	y.route, y.inError = new(route), true
	y.showError(page)
	if redirect, found := y.route.action.Get("redirect").(*outline.Map); found {
		auth.Set("sign_in", redirect.Get("to"))
	} else if page.status != "keep" {
		x.report(page.directive, "forward_auth can only redirect on a 401, so the client gets the 401")
	}
}
