package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// decodeAuth returns a route's own checks. Either node may be nil.
func (d *decoder) decodeAuth(basic, forward *node) []Auth {
	var checks []Auth
	if basic != nil {
		checks = append(checks, Auth{Basic: decodeBasicAuth(basic)})
	}
	if forward != nil {
		checks = append(checks, Auth{Forward: d.decodeForwardAuth(forward)})
	}
	return checks
}

func decodeBasicAuth(n *node) *BasicAuth {
	s := n.sectionOr("file")
	auth := BasicAuth{File: decodeFile(s.require("file")), Realm: "Restricted"}
	read(s.get("realm"), &auth.Realm, parseRealm)
	s.finish()
	return &auth
}

// realmPattern is what a quoted string holds with no escapes.
var realmPattern = regexp.MustCompile(`^[ !#-\[\]-~]{1,128}$`)

func parseRealm(text string) (string, error) {
	if !realmPattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a realm; use 1 to 128 printable ASCII characters, with no double quote or backslash", quote(text))
	}
	return text, nil
}

func (d *decoder) decodeForwardAuth(n *node) *ForwardAuth {
	s := n.sectionOr("url")
	location := s.require("url")
	auth, ok := parse(location, parseAuthURL)
	if ok {
		warnOfVariables(location)
		server := *location
		server.text = auth.Upstream
		auth.Upstream = d.decodeProxy(&server, ProtocolHTTP)
	}
	for _, item := range s.get("copy_headers").list() {
		if name, ok := parse(item, parseCopiedHeader); ok {
			auth.CopyHeaders = append(auth.CopyHeaders, name)
		}
	}
	read(s.get("host"), &auth.Host, parseAuthHost)
	for _, item := range s.get("omit_headers").list() {
		if name, ok := parse(item, parseForwardingName); ok {
			auth.OmitHeaders = append(auth.OmitHeaders, name)
		}
	}
	auth.SignIn = decodeTemplateBy(s.get("sign_in"), dialect.parseURL)
	s.finish()
	return &auth
}

// The values of ForwardAuth.Host that stand for the request's own.
const (
	RoutedHost   = "{host}"
	ReceivedHost = "{header.Host}"
)

var authHostPattern = regexp.MustCompile(`^[\w.:\[\]-]{1,255}$`)

func parseAuthHost(text string) (string, error) {
	if text != RoutedHost && text != ReceivedHost && !authHostPattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a host with an optional port, %s or %s", quote(text), RoutedHost, ReceivedHost)
	}
	return text, nil
}

// parseAuthURL splits a URL into its server's, in Upstream, and the rest. After
// a Unix socket's path, a colon starts the target.
func parseAuthURL(text string) (ForwardAuth, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		return ForwardAuth{}, errors.New("takes a URL such as http://127.0.0.1:9091/verify or http+unix:///run/auth.sock:/verify")
	}
	server, target, host := rest, "", "localhost"
	if strings.HasSuffix(strings.ToLower(scheme), "+unix") {
		server, target, _ = strings.Cut(rest, ":")
	} else {
		if end := strings.IndexAny(rest, "/?#"); end >= 0 {
			server, target = rest[:end], rest[end:]
		}
		host = server
	}
	if target == "" || target[0] == '?' {
		target = "/" + target
	}
	target, err := parseTarget(target)
	return ForwardAuth{Upstream: scheme + "://" + server, Target: target, Host: host}, err
}

// parseTarget reads the path and query of a request that Cutwater makes itself.
func parseTarget(text string) (string, error) {
	_, err := url.ParseRequestURI(text)
	if err != nil || len(text) > maxPathLength || !wirePathPattern.MatchString(strings.ReplaceAll(text, "?", "/")) || text[0] != '/' {
		return "", fmt.Errorf("%s is not a path with an optional query; start it with a slash, and percent-encode spaces and special characters", quote(text))
	}
	return text, nil
}

func parseCopiedHeader(name string) (string, error) {
	if strings.EqualFold(name, "host") {
		return "", fmt.Errorf("%s chose the route, so it cannot be copied", name)
	}
	return headerNameFor(Set, requestSide)(name)
}
