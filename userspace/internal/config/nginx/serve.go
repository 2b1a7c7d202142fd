package nginx

import (
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// serve plays the phases after the script: the guards, and then the content.
func (x *run) serve() {
	x.admit()
	if x.isDone() {
		return
	}
	switch pass := x.handler(); {
	case pass == nil:
		x.serveFiles()
	case pass.Name == "fastcgi_pass":
		x.serveScripts(pass)
	default:
		x.proxy(pass)
	}
	if x.failure == nil {
		x.settleErrors(0)
		x.settle()
	}
}

// handler returns the directive that passes the request on. An if inherits it, and a location does not.
func (x *run) handler() *directive {
	for b := x.conf; ; b = b.parent {
		if pass := last(slices.Concat(b.own["proxy_pass"], b.own["grpc_pass"], b.own["fastcgi_pass"])); pass != nil || b == x.place.block {
			return pass
		}
	}
}

// settle gives the route the settings that apply whatever its action is.
func (x *run) settle() {
	if x.upstream == "" {
		x.route.ignored = slices.Clip(upstreamSettings)
	}
	x.settleBasics()
	x.settleResponse()
	if x.route.action.Get("redirect") != nil {
		x.route.ignored = append(x.route.ignored, "compress")
	} else if x.conf.isOn("gzip") {
		x.route.settings.Set("compress", true)
	}
}

func (x *run) settleBasics() {
	size, ok := parseSize(x.conf.word("client_max_body_size", "1m"))
	switch {
	case !ok:
		x.refuse(x.conf.one("client_max_body_size"), "this is not a size")
	case x.place == nil: // nginx has not looked at the length yet
		x.route.ignored = append(x.route.ignored, "max_body")
	case size > 0:
		x.route.settings.Set("max_body", spellSize(size))
	}
	if x.conf.word("access_log", "") == "off" && x.global.Get("access_log") != nil {
		x.route.settings.Set("access_log", "none")
	}
}

// editPrefix gives the route strip_prefix and add_prefix if they turn the request's path into this one.
// They are preferred to rewrite, which also applies the guards of the route that the new path would take.
func (x *run) editPrefix(path value) bool {
	to, rest := path.start()
	var from string
	switch {
	case rest.is("current_path"):
	case rest.tail() != nil:
		from = rest.tail().Before
	default:
		return false
	}
	if from == to {
		return true
	}
	fromBare, fromHasSlash := strings.CutSuffix(from, "/")
	toBare, toHasSlash := strings.CutSuffix(to, "/")
	switch {
	case fromHasSlash != toHasSlash, !isPossiblePath(toBare + "/"), !isPossiblePath(fromBare + "/"):
		return false
	case !fromHasSlash && !strings.HasPrefix(x.prefix, from+"/") && !x.test(is("path", from)):
		return false
	}
	if fromBare != "" {
		x.route.when = append(x.route.when, is("path", fromBare)...)
		x.route.action.Set("strip_prefix", true)
	}
	if toBare != "" {
		x.route.action.Set("add_prefix", escapePath(toBare))
	}
	return true
}

// changeTarget has the action get the path and the query that the run has come to.
func (x *run) changeTarget(d *directive) {
	if x.query.is("current_query") && (x.editPrefix(x.path) || x.replaceExactPath()) {
		return
	}
	x.route.action.Set("rewrite", x.target(d))
}

func (x *run) replaceExactPath() bool {
	to, isConstant := x.path.constant()
	if !isConstant || x.place.modifier != "=" || !isPossiblePath(to) || to != "/" && strings.HasSuffix(to, "/") != strings.HasSuffix(x.place.path, "/") {
		return false
	}
	if to != x.place.path {
		x.route.when = append(x.route.when, is("exact_path", x.place.path)...)
		x.route.action.Set("strip_prefix", true)
	}
	if to != x.place.path && to != "/" {
		x.route.action.Set("add_prefix", escapePath(strings.TrimSuffix(to, "/")))
	}
	return true
}

// simplest returns a mapping that has only the key as that key's value.
func simplest(m *outline.Map, key string) any {
	if len(m.Entries) == 1 && m.Entries[0].Key == key {
		return m.Entries[0].Value
	}
	return m
}
