package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// placeholderNames is indexed by Placeholder.
var placeholderNames = []string{
	Client: "{client}", Scheme: "{scheme}", Host: "{host}", Port: "{port}",
	Path: "{path}", Query: "{query}", URI: "{uri}", RequestID: "{request_id}",
}

// parseTemplate reads a header's value. "{{" is a brace, and "}" needs no escape.
func parseTemplate(text string) (Template, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return nil, fmt.Errorf("%s has a line break or a control character, which no header can hold; fold long values with >-", quote(text))
	}
	var template Template
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			template = append(template, Part{Text: literal.String()})
			literal.Reset()
		}
	}
	for rest := strings.Trim(text, " \t"); rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"):
			literal.WriteByte('{')
			rest = rest[2:]
		case rest[0] == '{':
			end := strings.IndexByte(rest, '}') + 1
			if end == 0 {
				return nil, fmt.Errorf(`%s has a "{" that is never closed; write "{{" for a brace`, quote(text))
			}
			placeholder := slices.Index(placeholderNames, rest[:end])
			if placeholder < 0 {
				return nil, fmt.Errorf(`unknown placeholder %s (write "{{" for a brace); %s`, quote(rest[:end]), suggest(rest[:end], placeholderNames[Client:]))
			}
			endLiteral()
			template = append(template, Part{Placeholder: Placeholder(placeholder)})
			rest = rest[end:]
		default:
			literal.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	endLiteral()
	return template, nil
}
