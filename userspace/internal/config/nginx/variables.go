package nginx

import (
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// placeholders has the variables that mean the same in every place.
var placeholders = map[string]string{
	"remote_addr": "client", "binary_remote_addr": "client", "proxy_add_x_forwarded_for": "client", "proxy_protocol_addr": "client",
	"remote_port": "client_port", "server_addr": "local_address", "server_port": "port", "scheme": "scheme", "host": "host",
	"request_uri": "uri", "request_method": "method", "server_protocol": "protocol", "request_id": "request_id",
	"remote_user": "user", "msec": "unix_time", "content_type": "header.Content-Type", "content_length": "header.Content-Length",
	"ssl_protocol": "tls_version", "ssl_cipher": "tls_cipher", "ssl_server_name": "sni", "ssl_preread_server_name": "sni",
	"ssl_client_s_dn": "client_cert.subject", "ssl_client_i_dn": "client_cert.issuer", "ssl_client_serial": "client_cert.serial",
	"ssl_client_fingerprint": "client_cert.fingerprint", "ssl_client_escaped_cert": "client_cert.pem", "ssl_client_verify": "client_cert.verified",
}

func headerName(variable string) string {
	return textproto.CanonicalMIMEHeaderKey(strings.ReplaceAll(variable, "_", "-"))
}

// requestVariable returns a variable that depends on the request alone.
func requestVariable(name string) value {
	family, rest, _ := strings.Cut(name, "_")
	switch {
	case placeholders[name] != "":
		return placeholder(placeholders[name])
	case family == "http" && rest != "":
		return placeholder("header." + headerName(rest))
	case family == "cookie" && rest != "":
		return placeholder("cookie." + rest)
	case family == "arg" && rest != "":
		return placeholder("query." + rest)
	}
	return value{{unknown: "$" + name}}
}

func (x *run) expand(written string) value { return interpolate(written, x.variable) }

func (x *run) variable(name string) value {
	if known, found := x.variables[name]; found {
		return known
	}
	if !x.step() {
		return nil
	}
	if name == "" || name[0] <= '9' && len(name) == 1 {
		return nil // a group that nothing has set
	}
	if x.mayBeCarriedOver(name) && x.test(conditions{{key: "rerouted", flag: true}}) {
		x.refuse(x.conf.directive, "Cutwater cannot keep $%.80s for a request that is routed again", name)
		return nil
	}
	if inherited, found := x.serverVariable(name); found {
		return inherited
	}
	if table := x.tables[name]; table != nil {
		x.variables[name] = value{{unknown: "$" + name + ", which depends on itself"}}
		x.variables[name] = x.lookUp(table)
		return x.variables[name]
	}
	return x.builtInVariable(name)
}

func (x *run) builtInVariable(name string) value {
	switch name {
	case "uri", "document_uri":
		return x.path
	case "args", "query_string":
		return x.query
	case "is_args$args", "is_args$query_string":
		if x.query.is("current_query") {
			return placeholder("?current_query")
		}
		return join(x.variable("is_args"), x.query)
	case "is_args":
		if start, _ := x.query.start(); start != "" || !x.equals(x.conf.directive, x.query, "") {
			return text("?")
		}
		return nil
	case "https":
		if x.listener.isTLS {
			return text("on")
		}
		return nil
	case "ssl_early_data": // Cutwater accepts none
		return nil
	case "server_name":
		return text(x.firstName())
	case "document_root", "realpath_root":
		root, _ := x.root()
		return root
	case "fastcgi_script_name":
		return placeholder("script_name")
	case "fastcgi_path_info":
		return placeholder("path_info")
	case "invalid_referer":
		return x.invalidReferer()
	}
	switch {
	case slices.ContainsFunc(x.conf.all("auth_request_set"), func(d *directive) bool { return variableName(d.Args[0]) == name }):
		return nil // no server has been asked
	case x.assigned[name] && x.setsOnlyHere(name):
		return nil
	case x.assigned[name]:
		return value{{unknown: "$" + name + " from another location"}}
	}
	return requestVariable(name)
}

// setsOnlyHere reports whether the variable is empty unless this location has just set it.
func (x *run) setsOnlyHere(name string) bool {
	if x.place != nil && sets(x.place.script, name) {
		return true
	}
	return len(x.reroutes) == 0 && !x.top.contains(func(l *location) bool { return !l.passesOn() && sets(l.script, name) })
}

// isSet takes set_escape_uri as set, since Cutwater escapes a placeholder for its place anyway.
func isSet(d *directive) bool {
	return (d.Name == "set" || d.Name == "set_escape_uri") && len(d.Args) > 1
}

func sets(script []*directive, name string) bool {
	return slices.ContainsFunc(script, func(d *directive) bool {
		return isSet(d) && variableName(d.Args[0]) == name || d.Name == "if" && sets(d.Block, name)
	})
}

// serverVariable works out what the server's own script left in a variable. Only the conditions that
// bear on it are tested, so that a location does not split on those that it does not read.
func (x *run) serverVariable(name string) (value, bool) {
	script := x.server.script[:x.serverSteps]
	for i, d := range slices.Backward(script) {
		if !sets(script[i:i+1], name) {
			continue
		}
		then := x.start(x.server, nil)
		then.choices, then.serverSteps, then.route = x.choices, i, x.route
		if d.Name == "if" && !then.holds(d) {
			continue
		}
		walk(script[i:i+1], func(step *directive) {
			if isSet(step) {
				then.variables[variableName(step.Args[0])] = then.expand(step.Args[1])
			}
		})
		return then.variables[name], true
	}
	return nil, sets(script, name)
}

// capture sets $1 and the named groups, to what group gives for each index of the pattern's Groups.
func (x *run) capture(p *pcre.Pattern, group func(i int) value) {
	for i := 1; i <= 9; i++ {
		delete(x.variables, strconv.Itoa(i))
	}
	for i, g := range p.Groups {
		x.variables[strconv.Itoa(i+1)] = group(i)
		if g.Name != "" {
			x.variables[strings.ToLower(g.Name)] = group(i)
		}
	}
}

func (x *run) capturePath(p *pcre.Pattern) {
	x.capture(p, func(i int) value {
		switch number := p.Groups[i].Number; {
		case number == 0:
			return nil
		case number > 9:
			return value{{unknown: "a group after the ninth"}}
		default:
			return value{{placeholder: strconv.Itoa(number), pattern: p}}
		}
	})
}

func (x *run) captureNothing(p *pcre.Pattern) {
	x.capture(p, func(int) value { return value{{unknown: "a group that matched something other than the path"}} })
}

// template writes a value, and sees to it that the route has the expression whose groups it uses.
func (x *run) template(d *directive, v value) string {
	if name := v.unknown(); name != "" {
		x.refuse(d, "Cutwater has nothing for %.120s", name)
	}
	for _, p := range v {
		switch {
		case p.pattern == nil:
		case x.captured != nil && x.captured.Text != p.pattern.Text:
			x.refuse(d, "a route can use the groups of only one regular expression")
		default:
			x.captured = p.pattern
		}
	}
	return v.String()
}

// constant expands text that must be the same for every request.
func (x *run) constant(d *directive, written string) string {
	result, ok := x.expand(written).constant()
	if !ok {
		x.refuse(d, "%s cannot depend on the request in Cutwater", d.Name)
	}
	return result
}
