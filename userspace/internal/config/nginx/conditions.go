package nginx

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// A condition is one of Cutwater's matchers, or a string prefix, which is written as whichever is free.
type condition struct {
	key     string
	name    string   // of a header, a cookie or a parameter
	texts   []string // any of which will do; for exists, its root, path and kind
	regex   string
	flag    bool          // for rerouted; for a prefix, that the path without its last slash never gets here
	not     conditions    // for the key "not"
	pattern *pcre.Pattern // for path_regex
}

// conditions must all hold.
type conditions []condition

var matcherOrder = strings.Fields("host sni rerouted exact_path path path_regex methods from headers cookies query uri query_string client_cert exists")

func is(key string, texts ...string) conditions { return conditions{{key: key, texts: texts}} }

func hasPrefix(prefix string, bareIsTaken bool) conditions {
	if prefix == "/" || prefix == "" {
		return nil
	}
	return conditions{{key: "prefix", texts: []string{prefix}, flag: bareIsTaken}}
}

// matching returns the conditions under which the value that key and name stand for matches.
func matching(key, name string, p *pcre.Pattern) conditions {
	all := conditions{{key: key, name: name, regex: p.Text, pattern: p}}
	if p.Unless != "" {
		all = append(all, not(conditions{{key: key, name: name, regex: p.Unless}})...)
	}
	return all
}

func not(all conditions) conditions {
	if len(all) == 1 && all[0].key == "not" {
		return all[0].not
	}
	return conditions{{key: "not", not: all}}
}

func (c condition) equals(other condition) bool {
	return c.key == other.key && c.name == other.name && c.regex == other.regex && c.flag == other.flag &&
		slices.Equal(c.texts, other.texts) && c.not.equal(other.not)
}

func (all conditions) equal(others conditions) bool {
	return slices.EqualFunc(all, others, condition.equals)
}

func (all conditions) has(c condition) bool { return slices.ContainsFunc(all, c.equals) }

func (all conditions) without(others conditions) conditions {
	return slices.DeleteFunc(slices.Clone(all), others.has)
}

// readsTarget reports whether a rewrite could change the outcome.
func (all conditions) readsTarget() bool {
	return slices.ContainsFunc(all, func(c condition) bool {
		return strings.Contains(c.key, "path") || strings.HasPrefix(c.key, "query") || c.key == "prefix" ||
			c.key == "exists" && c.texts[1] == "" || c.not.readsTarget()
	})
}

// impliesPrefix reports whether c lets through only paths with the prefix.
func (c condition) impliesPrefix(prefix string) bool {
	switch c.key {
	case "path", "exact_path":
		return len(c.texts) == 1 && strings.HasPrefix(c.texts[0], prefix)
	case "prefix":
		return c.texts[0] != prefix && strings.HasPrefix(c.texts[0], prefix)
	case "path_regex":
		return c.pattern != nil && c.pattern.Anchored && strings.HasPrefix(c.pattern.Start, prefix)
	}
	return false
}

// Map writes the conditions as a route's keys. Of two that need the same key the later gets it, since
// captures and strip_prefix go by that key, and the earlier is negated twice.
func (all conditions) Map() *outline.Map {
	var direct conditions
	var negated outline.List
	isFree := func(c condition) bool {
		return !slices.ContainsFunc(direct, func(other condition) bool { return other.key == c.key && other.name == c.name })
	}
	place := func(c condition) {
		switch {
		case direct.has(c):
		case isFree(c):
			direct = append(direct, c)
		default:
			negated = append(negated, outline.Of("not", conditions{c}.Map()))
		}
	}
	for i, c := range slices.Backward(all) {
		if c.key == "not" && !all[i+1:].has(c) {
			negated = slices.Insert(negated, 0, any(c.not.Map()))
		} else if c.key != "not" && c.key != "prefix" {
			place(c)
		}
	}
	for _, c := range all {
		if c.key != "prefix" || slices.ContainsFunc(all, func(other condition) bool { return other.impliesPrefix(c.texts[0]) }) {
			continue
		}
		bare, endsSegment := strings.CutSuffix(c.texts[0], "/")
		asPath, asRegex := is("path", bare)[0], condition{key: "path_regex", regex: "^" + regexp.QuoteMeta(c.texts[0])}
		canBePath := endsSegment && (isFree(asPath) || direct.has(asPath))
		switch {
		case canBePath && c.flag:
			place(asPath)
		case canBePath && !isFree(asRegex) && !direct.has(asRegex):
			place(asPath)
			negated = append(negated, is("exact_path", bare).Map())
		default:
			place(asRegex)
		}
	}
	slices.SortStableFunc(direct, func(a, b condition) int { return slices.Index(matcherOrder, a.key) - slices.Index(matcherOrder, b.key) })
	keys := new(outline.Map)
	for _, c := range direct {
		if c.name != "" {
			keys.Below(c.key).Set(c.name, c.value())
		} else {
			keys.Set(c.key, c.value())
		}
	}
	if len(negated) > 0 {
		keys.Set("not", outline.OneOrAll(negated))
	}
	return keys
}

func (c condition) value() any {
	switch {
	case c.key == "rerouted":
		return c.flag
	case c.key == "path_regex":
		return c.regex
	case c.key == "exists":
		return spellExists(c.texts[0], c.texts[1], c.texts[2])
	case c.regex != "":
		return outline.Of("regex", c.regex)
	case len(c.texts) == 0:
		return outline.Of("present", true)
	case c.key == "path" || c.key == "exact_path":
		var escaped []string
		for _, path := range c.texts {
			escaped = append(escaped, spellPath(path))
		}
		return outline.OneOrAll(escaped)
	}
	return outline.OneOrAll(c.texts)
}

// spellPath writes a path for a matcher, which takes no wildcard.
func spellPath(path string) string { return strings.ReplaceAll(escapePath(path), "*", "%2A") }

func escapePath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

// isPossiblePath reports whether a request's path can start so, once it is normalised.
func isPossiblePath(path string) bool {
	return strings.HasPrefix(path, "/") && !strings.Contains(path, "//") && !strings.Contains(path, "/./") && !strings.Contains(path, "/../")
}

// regexToken is an escape, a class, or an anchor.
var regexToken = regexp.MustCompile(`(?s)\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|[$^]`)

// replaceAnchors fits an expression for a value to a text that holds the value.
func replaceAnchors(expression, start, end string) string {
	return regexToken.ReplaceAllStringFunc(expression, func(token string) string {
		switch token {
		case "^", `\A`:
			return start
		case "$", `\z`:
			return end
		}
		return token
	})
}
