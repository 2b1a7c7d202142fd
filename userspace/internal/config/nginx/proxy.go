package nginx

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// A destination is the argument of proxy_pass or one of its kin.
type destination struct {
	scheme  string
	address string // HOST[:PORT], unix:PATH or the name of an upstream block
	uri     value
	varies  bool // it was written with variables, so its URI is sent as it is
}

func (x *run) destinationOf(pass *directive) destination {
	start, rest := x.settledScheme(x.expand(pass.Args[0])).start()
	to := destination{varies: strings.Contains(pass.Args[0], "$")}
	var hasScheme bool
	if to.scheme, to.address, hasScheme = strings.Cut(start, "://"); !hasScheme {
		to.scheme, to.address = strings.TrimSuffix(pass.Name, "_pass"), start
	}
	var path string
	if socket, isUnix := strings.CutPrefix(to.address, "unix:"); isUnix {
		socket, path, _ = strings.Cut(socket, ":")
		to.address = "unix:" + x.absolute(socket)
	} else if end := strings.IndexAny(to.address, "/?"); end >= 0 {
		to.address, path = to.address[:end], to.address[end:]
	}
	startsPath := len(rest) == 0 || rest[0].placeholder == "uri" || rest[0].placeholder == "current_path" || rest[0].pattern != nil && !strings.HasSuffix(to.address, ":")
	if name := rest.unknown(); name != "" {
		x.refuse(pass, "Cutwater has nothing for %.120s", name)
	} else if to.address == "" || path == "" && !startsPath {
		x.refuse(pass, "in Cutwater a request cannot name its own server")
	}
	to.scheme, to.uri = strings.ToLower(to.scheme), join(text(path), rest)
	return to
}

func (x *run) settledScheme(v value) value {
	if len(v) == 0 || v[0].placeholder != "scheme" {
		return v
	}
	return join(x.settled(v[:1]), v[1:])
}

// host returns $proxy_host.
func (to destination) host() string {
	if strings.HasPrefix(to.address, "unix:") {
		return "localhost"
	}
	if to.scheme == "https" || to.scheme == "grpcs" {
		return strings.TrimSuffix(to.address, ":443")
	}
	return strings.TrimSuffix(to.address, ":80")
}

func (x *run) proxy(pass *directive) {
	x.upstream = strings.TrimSuffix(pass.Name, "_pass")
	if d := last(x.conf.own["try_files"]); d != nil {
		x.refuse(d, "Cutwater cannot proxy only if a file exists")
	}
	to := x.destinationOf(pass)
	x.variables["proxy_host"] = text(to.host())
	_, port, _ := strings.Cut(strings.TrimPrefix(to.address, "unix:"), ":")
	x.variables["proxy_port"] = text(cmp.Or(port, map[string]string{"http": "80", "https": "443"}[to.scheme]))
	keepsHost := x.settleRequest(to)

	switch {
	case len(to.uri) == 0 || x.isRewritten && !to.varies:
	case to.uri.is("uri") && len(x.reroutes) == 0:
		x.path, x.query = currentPath, currentQuery
	case to.varies:
		x.setTarget(to.uri.mapText(unescapePath))
	case x.place.modifier == "=":
		x.path = to.uri.mapText(unescapePath)
	default:
		x.path = join(to.uri.mapText(unescapePath), value{{placeholder: "1", pattern: pcre.Tail(x.place.path)}})
	}
	x.changeTarget(pass)
	x.route.action.Set("proxy", x.upstreamFor(pass, to))
	x.settleMethod()
	x.settleUpstream()
	if x.upstream == "proxy" {
		x.mendRedirects(to, keepsHost)
		x.mendCookies()
	}
}

func unescapePath(path string) string {
	if unescaped, err := url.PathUnescape(path); err == nil && escapePath(unescaped) == path {
		return unescaped
	}
	return path
}

func (x *run) settleMethod() {
	method, sendsBody := x.conf.one("proxy_method"), x.conf.word("proxy_pass_request_body", "on") == "on"
	switch {
	case method != nil && method.Args[0] == "GET":
		x.route.action.Set("force_get", true)
	case method != nil:
		x.refuse(method, "Cutwater can change a method only to GET")
	case !sendsBody:
		x.refuse(x.conf.one("proxy_pass_request_body"), "Cutwater leaves a body out only together with proxy_method GET")
	}
}

// settleUpstream sets what proxy, grpc and fastcgi have in common.
func (x *run) settleUpstream() {
	timeout := func(name string) time.Duration { return x.timeOf(x.conf, x.upstream+name, time.Minute) }
	timeouts := outline.Of("connect", spellTime(timeout("_connect_timeout")))
	read, send := timeout("_read_timeout"), timeout("_send_timeout")
	if read != time.Minute {
		timeouts.Set("response", spellTime(read))
	}
	if read != time.Minute || send != time.Minute {
		timeouts.Set("stall", spellTime(max(read, send)))
	}
	x.route.settings.Set("timeouts", timeouts)
	if x.conf.word(x.upstream+"_request_buffering", "on") == "off" && x.upstream != "fastcgi" {
		x.route.settings.Set("buffer", "none")
	}
	var hidden []string
	for _, d := range x.conf.all(x.upstream + "_hide_header") {
		if !isFraming(d.Args[0]) {
			hidden = append(hidden, d.Args[0])
		}
	}
	if hidden != nil {
		x.editResponse(outline.Of("remove", outline.OneOrAll(hidden)))
	}
}

// mendRedirects carries proxy_redirect. Cutwater's own mending is its default, but knows only the server's
// address and the prefix edits.
func (x *run) mendRedirects(to destination, keepsHost bool) {
	directives := x.conf.all("proxy_redirect")
	if directives == nil && !to.varies {
		directives = []*directive{{Args: []string{"default"}}}
	}
	var rules outline.List
	mends := false
	for _, d := range directives {
		switch {
		case len(d.Args) > 1:
			rules = x.appendRule(rules, d, "^", "")
		case d.Args[0] != "default" || strings.HasPrefix(to.address, "unix:"):
		case x.route.action.Get("rewrite") == nil && (keepsHost || x.groups[strings.ToLower(to.address)] == nil) && len(directives) == 1 && !x.isRewritten:
			mends = true
		default:
			from, back := "/", "/"
			if uri, _ := to.uri.constant(); uri != "" {
				from, back = uri, x.place.path
			}
			rules = append(rules, outline.Of("from", "^"+regexp.QuoteMeta(to.scheme+"://"+to.address+from)).Set("to", text(back).String()))
		}
	}
	if !mends && !strings.HasPrefix(to.address, "unix:") {
		x.route.settings.Set("mend_location", false)
	}
	if len(rules) > 0 {
		x.editResponse(outline.Of("replace", outline.Of("Location", outline.OneOrAll(rules))))
	}
}

// appendRule adds a directive's "from to" as a rule of replace. The expression before has no group or one.
func (x *run) appendRule(rules outline.List, d *directive, before, after string) outline.List {
	y := *x
	y.variables = map[string]value{"proxy_host": x.variables["proxy_host"], "proxy_port": x.variables["proxy_port"]}
	kept := placeholder("1")
	if before == "^" {
		kept = nil
	}
	written, isRegex := strings.CutPrefix(d.Args[0], "~")
	from, isConstant := x.settled(x.expand(written)).constant()
	from = before + regexp.QuoteMeta(from) + after
	if isRegex {
		written, ignoreCase := strings.CutPrefix(written, "*")
		pattern, err := x.pattern(written, ignoreCase)
		if isConstant = err == nil && pattern.Unless == "" && kept == nil; isConstant {
			from = "^.*?(?:" + pattern.Text + ").*" // nginx replaces the whole value
			y.capturePath(pattern)
		}
	}
	to := y.expandWith(d.Args[1], x)
	if !isConstant || to.unknown() != "" {
		x.report(d, "Cutwater's replace has nothing like this, so the field passes unchanged")
		return rules
	}
	if after != "" {
		to = join(to, placeholder("2"))
	}
	return append(rules, outline.Of("from", from).Set("to", join(kept, to).String()))
}

// expandWith takes the variables that x has not set from another run.
func (x *run) expandWith(written string, other *run) value {
	return interpolate(written, func(name string) value {
		if known, found := x.variables[name]; found {
			return known
		}
		return other.variable(name)
	})
}

func (x *run) mendCookies() {
	for _, attribute := range []struct{ directive, before, after string }{
		{"proxy_cookie_domain", `(?i)(;\s*domain=)\.?`, "(;|$)"},
		{"proxy_cookie_path", `(;\s*(?i:path)=)`, ""},
	} {
		var rules outline.List
		for _, d := range x.conf.all(attribute.directive) {
			if len(d.Args) > 1 {
				rule := *d
				rule.Args = []string{strings.TrimPrefix(d.Args[0], "."), d.Args[1]}
				rules = x.appendRule(rules, &rule, attribute.before, attribute.after)
			}
		}
		if len(rules) > 0 {
			x.editResponse(outline.Of("replace", outline.Of("Set-Cookie", outline.OneOrAll(rules))))
		}
	}
}
