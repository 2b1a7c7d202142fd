package config

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// maxPathLength is the request line's: no longer path could ever match.
const maxPathLength = 8 << 10

// A matcher is a key that says which requests a route takes.
type matcher struct {
	key       string
	protocols []string
	decode    func(n *node, set *match.Set)
}

var matchers = []matcher{
	{"host", onlyHTTP, func(n *node, m *match.Set) { m.Hosts = parseList(n, parseHostPattern) }},
	{"path", onlyHTTP, func(n *node, m *match.Set) { m.Paths = parseList(n, parsePathPrefix) }},
	{"exact_path", onlyHTTP, func(n *node, m *match.Set) { m.ExactPaths = parseList(n, parseExactPath) }},
	{"path_regex", onlyHTTP, func(n *node, m *match.Set) { m.PathRegexps = parseList(n, parsePathRegexp) }},
	{"methods", onlyHTTP, func(n *node, m *match.Set) { m.Methods = parseList(n, parseMethod) }},
	{"from", everyProtocol, func(n *node, m *match.Set) { m.From = parseList(n, ParsePrefix) }},
	{"sni", onlyTCP, func(n *node, m *match.Set) { m.SNI = parseList(n, parseNamePattern) }},
	{"rpc_methods", onlyRPC, func(n *node, m *match.Set) { m.RPCMethods = parseList(n, parseRPCMethods) }},
	{"client_cert", onlyHTTP, whole(match.ClientCert, parseText)},
	{"uri", onlyHTTP, whole(match.URI, parseMatchedURI)},
	{"query_string", onlyHTTP, whole(match.QueryString, parseText)},
	{"headers", onlyHTTP, byName(match.Field, parseMatchedHeader)},
	{"cookies", onlyHTTP, byName(match.Cookie, parseCookieName)},
	{"query", onlyHTTP, byName(match.Parameter, parseParameterName)},
	{"rerouted", onlyHTTP, func(n *node, m *match.Set) { m.Rerouted = decodeRerouted(n) }},
	{"exists", onlyHTTP, func(n *node, m *match.Set) { m.Exists = decodeExists(n) }},
}

// maxNegations bounds how deeply "not" nests.
const maxNegations = 8

func decodeMatch(s *section, protocol string) match.Set { return decodeMatchBelow(s, protocol, nil) }

// decodeMatchBelow takes the mappings of "not" that hold the section, from the outermost in.
func decodeMatchBelow(s *section, protocol string, above []*node) (set match.Set) {
	for _, matcher := range matchers {
		matcher.decode(s.get(matcher.key), &set)
	}
	for _, item := range s.get("not").filledList() {
		set.Not = append(set.Not, decodeNegated(item, protocol, above))
	}
	return set
}

func decodeNegated(n *node, protocol string, above []*node) (set match.Set) {
	if len(above) > 0 && n.recurs(above[0]) {
		return set
	}
	if len(above) == maxNegations {
		n.fail("is nested more than %d deep", maxNegations)
		return set
	}
	s := n.sectionFor(protocol, routeKeys)
	set = decodeMatchBelow(s, protocol, extend(above, []*node{n}))
	if len(s.entries) == 0 {
		s.lacks(`a matcher, as in "not: {methods: POST}"`)
	}
	s.finish()
	return set
}

var fileKinds = map[string]match.FileKind{"any": match.AnyKind, "file": match.File, "folder": match.Folder}

func decodeExists(n *node) []match.Exists {
	if n == nil {
		return nil
	}
	s := n.sectionOr("root")
	exists, kind := match.Exists{Root: decodeFile(s.require("root")).Path}, "any"
	read(s.get("path"), &exists.Path, parseTestedPath)
	read(s.get("kind"), &kind, oneOf("any", "file", "folder"))
	s.finish()
	exists.Kind = fileKinds[kind]
	return []match.Exists{exists}
}

func parseTestedPath(text string) (string, error) {
	if strings.Contains(text, "{") {
		return "", fmt.Errorf(`%s: this path is fixed and takes no placeholders; leave it out to test the request's, or write %%7B for a real brace`, quote(text))
	}
	return parseExactPath(text)
}

// spellMatchers returns the text of a match.Set that the names of unnamed limits are derived from. Bans
// and metrics carry those names, so a field beyond the first eight counts only where a route sets it.
func spellMatchers(set any) string {
	const alwaysSpelled = 8
	var fields []string
	for field, value := range reflect.ValueOf(set).Fields() {
		if len(fields) < alwaysSpelled {
			fields = append(fields, fmt.Sprintf("%q", value.Interface()))
		} else if !value.IsZero() {
			fields = append(fields, field.Name+":"+spellField(value.Interface()))
		}
	}
	return "{" + strings.Join(fields, " ") + "}"
}

func spellField(field any) string {
	switch entries := field.(type) {
	case []bool:
		return fmt.Sprint(entries)
	case []match.Set:
		var sets []string
		for _, set := range entries {
			sets = append(sets, spellMatchers(set))
		}
		return fmt.Sprint(sets)
	}
	return fmt.Sprintf("%q", field)
}

func parseRPCMethods(text string) (match.RPCMethods, error) {
	numbers, err := rangeWithin(0, min(math.MaxUint32, math.MaxInt))(text)
	return match.RPCMethods{First: uint32(numbers.First), Last: uint32(numbers.Last)}, err
}

// names returns the host names that the route asks for, and not those under "not". No route has both kinds.
func (r *Route) names() []string { return slices.Concat(r.Match.Hosts, r.Match.SNI) }

// parseNamePattern reads a DNS name or a pattern of names, with no port.
func parseNamePattern(text string) (string, error) {
	name, err := parseHostPattern(text)
	if _, notAddress := netip.ParseAddr(name); err == nil && (notAddress == nil || strings.ContainsAny(text, ":[")) {
		return "", fmt.Errorf(`%s is not a name such as db.example.com or "*.example.com"; addresses and ports do not belong in one`, quote(text))
	}
	return name, err
}

func parseHostPattern(text string) (string, error) {
	if strings.Contains(text, "/") {
		return "", fmt.Errorf("%s is not a host name; leave out the scheme and the path", quote(text))
	}
	host := text
	if withoutPort, port, err := net.SplitHostPort(text); err == nil {
		if _, err := parsePort(port); err != nil {
			return "", err
		}
		host = withoutPort
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	before, host, after := cutWildcard(host)
	name, err := parseHostName(host)
	_, notAddress := netip.ParseAddr(name)
	if strings.Contains(host, "*") || before != "" && notAddress == nil || after != "" && strings.ContainsAny(host, ".:") {
		return "", fmt.Errorf(`%s: a wildcard is "*.example.com" for the first label, "**.example.com" for one or more, or "app.*" for all after the first label; `+
			`leave out the matcher to match every host`, quote(text))
	}
	return before + name + after, err
}

func cutWildcard(pattern string) (before, name, after string) {
	for _, before := range []string{"*.", "**."} {
		if name, found := strings.CutPrefix(pattern, before); found {
			return before, name, ""
		}
	}
	if name, found := strings.CutSuffix(pattern, ".*"); found {
		return "", name, ".*"
	}
	return "", pattern, ""
}

var repeatedSlashes = regexp.MustCompile(`//+`)

// parseExactPath gives a path the form in which requests are matched.
func parseExactPath(text string) (string, error) {
	decoded, err := url.PathUnescape(text)
	switch {
	case !strings.HasPrefix(text, "/"):
		return "", fmt.Errorf("%s must start with a slash", quote(text))
	case len(text) > maxPathLength:
		return "", fmt.Errorf("%s is longer than a request line's %d bytes", quote(text), maxPathLength)
	case strings.ContainsAny(text, "?#"):
		return "", fmt.Errorf("%s has a query or a fragment, which are no part of a path", quote(text))
	case strings.HasSuffix(text, "*"):
		return "", fmt.Errorf(`%s: paths have no wildcards, and "path" already covers all below it; write %%2A for a real star`, quote(text))
	case err != nil:
		return "", fmt.Errorf("%s has a bad escape; write %%25 for a percent sign", quote(text))
	case strings.Contains(decoded+"/", "/./") || strings.Contains(decoded+"/", "/../"):
		return "", fmt.Errorf(`%s has a "." or ".." segment, which no request is matched with`, quote(text))
	}
	return repeatedSlashes.ReplaceAllString(decoded, "/"), nil
}

func parsePathPrefix(text string) (string, error) {
	path, err := parseExactPath(text)
	if path != "/" {
		path = strings.TrimSuffix(path, "/")
	}
	return path, err
}

func parsePathRegexp(text string) (string, error) {
	if text == "" || len(text) > maxPathLength {
		return "", fmt.Errorf("takes a regular expression of 1 to %d bytes", maxPathLength)
	}
	if err := match.CheckRegexp(text); err != nil {
		return "", fmt.Errorf("%.200s; the syntax is Go's, which has no look-around or back-references", err.Error())
	}
	return text, nil
}

// tokenPattern is RFC 9110's token: a method or a header's name.
var tokenPattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func parseMethod(text string) (string, error) {
	if !tokenPattern.MatchString(text) || strings.ContainsAny(text, "*|") {
		return "", fmt.Errorf("%s is not a method; write one, or a list such as [GET, HEAD]", quote(text))
	}
	return strings.ToUpper(text), nil
}
