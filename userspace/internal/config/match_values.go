package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// maxMatchedNames bounds the names under one "headers", "cookies" or "query".
const maxMatchedNames = 64

// whole returns the decoder of a part that has one value.
func whole(part match.Part, parseValue parser[string]) func(*node, *match.Set) {
	return func(n *node, set *match.Set) {
		if n != nil {
			set.Contents = append(set.Contents, match.Content{Part: part, Values: decodeValues(n, parseValue)})
		}
	}
}

// byName returns the decoder of a mapping from names to values.
func byName(part match.Part, parseKey parser[string]) func(*node, *match.Set) {
	return func(n *node, set *match.Set) {
		if n != nil {
			set.Contents = append(set.Contents, decodeNamedValues(n, part, parseKey)...)
		}
	}
}

// decodeNamedValues sorts by name, so that the order of the lines renames no limit.
func decodeNamedValues(n *node, part match.Part, parseKey parser[string]) (list []match.Content) {
	pairs := n.pairs()
	switch {
	case len(pairs) == 0 && (n.is(mapping) || n.is(empty)):
		n.fail("needs at least one name with its value")
	case len(pairs) > maxMatchedNames:
		n.fail("has more than %d names", maxMatchedNames)
		return nil
	}
	for _, pair := range pairs {
		name, ok := parse(pair.key, parseKey)
		if ok && slices.ContainsFunc(list, func(named match.Content) bool { return named.Name == name }) {
			pair.key.fail("%s is there twice, since case is ignored; give it a list of values", quote(pair.key.text))
		}
		list = append(list, match.Content{Part: part, Name: name, Values: decodeValues(pair.value, parseText)})
	}
	slices.SortFunc(list, func(a, b match.Content) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// decodeValues reads a text, {regex} or {present}, or a list of them.
func decodeValues(n *node, parseValue parser[string]) (values match.Values) {
	for _, item := range n.filledList() {
		if item.is(mapping) || item.is(probe) {
			decodeValueTest(item, &values)
		}
		if item.is(mapping) {
			continue
		}
		if text, ok := parse(item, parseValue); ok {
			values.Texts = append(values.Texts, text)
		}
	}
	return values
}

func decodeValueTest(n *node, values *match.Values) {
	s := n.section()
	regex, present := s.get("regex"), s.get("present")
	values.Regexps = append(values.Regexps, parseList(regex, parsePathRegexp)...)
	if wanted, ok := parse(present, parseBool); ok {
		values.Present = values.Present || wanted
		values.Absent = values.Absent || !wanted
	}
	switch {
	case regex == nil && present == nil:
		s.lacks(`"regex" or "present"`)
	case regex != nil && present != nil:
		n.fail(`takes "regex" or "present", not both; to match either, write a list of the two`)
	}
	s.finish()
}

// consumedHeaders never reach the routes, so a refusal that asked for one would stop nothing.
var consumedHeaders = []string{"connection", "content-length", "expect", "keep-alive", "proxy-connection", "te", "transfer-encoding"}

func parseMatchedHeader(text string) (string, error) {
	name := strings.ToLower(text)
	switch {
	case !tokenPattern.MatchString(text):
		return "", fmt.Errorf("%s is not a header's name", quote(text))
	case slices.Contains(consumedHeaders, name):
		return "", fmt.Errorf(`%s frames the message or steers the connection, so routes never see it; match "Upgrade" for WebSocket, and set "max_body" for sizes`, text)
	}
	return name, nil
}

func parseCookieName(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, "=; ") || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf(`%s is not a cookie's name, which has no space, "=" or ";"`, quote(text))
	}
	return text, nil
}

func parseParameterName(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf(`%s is not a parameter's name; to match the query as a whole, use "query_string"`, quote(text))
	}
	return text, nil
}

func parseMatchedURI(text string) (string, error) {
	if !strings.HasPrefix(text, "/") && text != "*" {
		return "", fmt.Errorf("%s must start with a slash", quote(text))
	}
	return text, nil
}

func decodeRerouted(n *node) []bool {
	if again, ok := parse(n, parseBool); ok {
		return []bool{again}
	}
	return nil
}
