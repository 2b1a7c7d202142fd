package config

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

func decodeConnect(n *node) *Connect {
	s := n.sectionOr("allow")
	connect := Connect{Allow: parseList(s.require("allow"), parseConnectTarget)}
	s.finish()
	return &connect
}

// checkConnectCanMatch refuses matchers that no CONNECT request meets.
func checkConnectCanMatch(s *section, route Route) {
	if route.Connect == nil {
		return
	}
	for _, key := range []string{"path", "exact_path", "path_regex", "uri", "query", "query_string"} {
		if n := s.peek(key); n != nil {
			n.fail(`a CONNECT request has no path or query; remove this key, and list the targets under "allow"`)
		}
	}
	if exists := route.Match.Exists; len(exists) > 0 && exists[0].Path == "" {
		s.peek("exists").fail(`a CONNECT request has no path to test; name a fixed one with "path"`)
	}
	if methods := route.Match.Methods; len(methods) > 0 && !slices.Contains(methods, http.MethodConnect) {
		s.peek("methods").fail(`"connect" serves only CONNECT requests; remove this key`)
	}
}

func parseConnectTarget(text string) (target ConnectTarget, err error) {
	host, ports, err := net.SplitHostPort(text)
	if err != nil || host == "" || strings.Contains(text, "://") {
		return target, fmt.Errorf(`%s is not a host with ports; write "example.com:443", "*.example.com:443", "192.0.2.0/24:8000-8999" or "[2001:db8::/32]:22"`, quote(text))
	}
	if ports == "*" {
		ports = "1-65535"
	}
	if target.Ports, err = rangeWithin(1, 65535)(ports); err != nil {
		return target, fmt.Errorf("the port %w", err)
	}
	switch _, notAddress := netip.ParseAddr(host); {
	case host == "*":
		target.Host = host
	case strings.HasSuffix(host, ".*"):
		err = fmt.Errorf(`%s would allow that first label in anybody's domain; name the domain, or write "*" for every host`, quote(host))
	case notAddress == nil || strings.ContainsAny(host, "/:"):
		target.Prefix, err = ParsePrefix(host)
	default:
		target.Host, err = parseNamePattern(host)
	}
	return target, err
}
