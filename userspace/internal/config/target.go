package config

import (
	"fmt"
	"regexp"
	"strings"
)

// decodeTargetEdits reads the keys that change what a route's action is asked for.
func decodeTargetEdits(s *section, route *Route, chosen *action) {
	strip, add, rewrite, get := s.get("strip_prefix"), s.get("add_prefix"), s.get("rewrite"), s.get("force_get")
	read(strip, &route.StripPrefix, parseBool)
	read(add, &route.AddPrefix, parseAddedPrefix)
	warnOfVariables(add)
	route.Rewrite = decodeTemplateBy(rewrite, dialect.parseRewrite)
	read(get, &route.ForceGet, parseBool)
	if route.StripPrefix && s.peek("path") == nil && s.peek("exact_path") == nil {
		strip.fail(`needs "path" or "exact_path" on the same route, to know what to strip`)
	}
	if route.Rewrite != nil && (route.StripPrefix || route.AddPrefix != "") {
		rewrite.fail(`gives the whole target, so it cannot be combined with "strip_prefix" or "add_prefix"`)
	}
	if route.Reroute && rewrite == nil {
		s.peek("reroute").fail(`needs "rewrite", or the request would come back to this route`)
	}
	if chosen == nil {
		return
	}
	if route.ForceGet && chosen.key != "proxy" {
		get.fail(`has no effect on a route with %q; put it on the route that proxies`, chosen.key)
	}
	if chosen.usesPath {
		return
	}
	const useless = "has no effect on a route with %q, and is not inherited; put it on the route that proxies or serves files"
	if route.StripPrefix {
		strip.fail(useless, chosen.key)
	}
	if route.AddPrefix != "" {
		add.fail(useless, chosen.key)
	}
	if route.Rewrite != nil && !route.Reroute {
		rewrite.fail(useless, chosen.key)
	}
}

func decodeReroute(n *node) bool {
	reroute, ok := parse(n, parseBool)
	if ok && !reroute {
		n.fail("can only be true; remove it, and give the route another action")
	}
	return reroute
}

// wirePathPattern is RFC 3986's absolute path.
var wirePathPattern = regexp.MustCompile(`^/([A-Za-z0-9._~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})*$`)

func parseAddedPrefix(text string) (string, error) {
	if _, err := parseExactPath(text); err != nil {
		return "", err
	}
	if !wirePathPattern.MatchString(text) {
		return "", fmt.Errorf("%s is sent as written, so percent-encode its spaces and special characters", quote(text))
	}
	return strings.TrimRight(text, "/"), nil
}

func (l dialect) parseRewrite(text string) (Template, error) {
	template, err := l.parseURL(text)
	if err != nil {
		return nil, err
	}
	if first := template[0]; first.Placeholder == Scheme || first.Placeholder == Literal && first.Text[0] != '/' {
		return nil, fmt.Errorf(`%s must start with a slash; to send the client to another URL, use "redirect"`, quote(text))
	}
	if strings.Contains(text, "#") || len(text) > maxPathLength {
		return nil, fmt.Errorf("%s must have no fragment, and at most %d bytes", quote(text), maxPathLength)
	}
	return template, nil
}
