package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// nginxVariables holds nginx's names, each with what to write instead, or "" if nothing does the same.
var nginxVariables = map[string]string{
	"remote_addr": "{client}", "proxy_add_x_forwarded_for": "{client}", "proxy_protocol_addr": "{client}",
	"scheme": "{scheme}", "host": "{host}", "http_host": "{header.Host}", "server_name": "{host}", "server_port": "{port}",
	"uri": "{current_path}", "document_uri": "{current_path}", "request_uri": "{uri}", "args": "{query}", "query_string": "{query}",
	"is_args": "{?query} for $is_args$args", "request_id": "{request_id}", "request_method": "{method}", "server_protocol": "{protocol}",
	"remote_port": "{client_port}", "server_addr": "{local_address}", "remote_user": "{user}", "msec": "{unix_time}",

	"binary_remote_addr": "", "body_bytes_sent": "", "bytes_sent": "", "connection_requests": "", "connection_upgrade": "",
	"content_length": "", "content_type": "", "document_root": "", "hostname": "", "https": "", "nginx_version": "",
	"proxy_host": "", "proxy_port": "", "proxy_protocol_port": "", "realip_remote_addr": "", "realpath_root": "",
	"request": "", "request_body": "", "request_filename": "", "request_length": "",
	"request_time": "", "status": "", "time_iso8601": "", "time_local": "",
}

// nginxFamilies are how the other names of nginx's start.
var nginxFamilies = []string{"arg_", "cookie_", "fastcgi_", "geoip_", "http_", "sent_http_", "ssl_", "upstream_"}

var variablePattern = regexp.MustCompile(`\$\{?([0-9]|[a-z][a-z0-9_]*)`)

// warnOfVariables finds what nginx would expand in a value, and Cutwater sends as it stands.
func warnOfVariables(n *node) {
	if !n.is(scalar) {
		return
	}
	for _, found := range variablePattern.FindAllStringSubmatch(n.text, -1) {
		if advice := adviceOnVariable(found[1]); advice != "" {
			n.decoder.warn(n.position, "$%.64s is sent as it stands, and not replaced as in nginx; %s", found[1], advice)
		}
	}
}

// adviceOnVariable returns "" for a name that means nothing to nginx either.
func adviceOnVariable(name string) string {
	placeholder, known := nginxVariables[name]
	switch {
	case name[0] <= '9':
		return "write {" + name + "} for a group of the route's path_regex"
	case placeholder != "":
		return "write " + placeholder
	case known || slices.ContainsFunc(nginxFamilies, func(family string) bool { return strings.HasPrefix(name, family) }):
		return "remove it, or write a placeholder such as {header.NAME}, {cookie.NAME} or {query.NAME}"
	}
	return ""
}

func isBelowRoot(m match.Set) bool {
	return slices.ContainsFunc(slices.Concat(m.Paths, m.ExactPaths), func(path string) bool { return path != "/" })
}

// warnOfProxyPath finds the slash after a server's URL with which nginx strips a location's prefix.
func warnOfProxyPath(proxy *node, route Route, belowRoot bool) {
	if belowRoot && !route.StripPrefix && isURL(route.Proxy) && strings.HasSuffix(route.Proxy, "/") {
		proxy.decoder.warn(proxy.position, `the slash at the end of %s strips no prefix, as it would in nginx; `+
			`write "strip_prefix: true" beside "path" for that, or remove the slash to pass the whole path`, quote(route.Proxy))
	}
}
