package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A dialect is the placeholders that one key takes beside the usual ones.
type dialect struct {
	groups *groupSource
	extra  []string // names, and families that end in a dot
}

// A groupSource is a path_regex or a replacement's "from", whose groups a template may name.
type groupSource struct {
	written []string
	captor  Captor
	outer   *groupSource

	compiled []*regexp.Regexp // on first use
}

// decodeTemplate reads one line of text with placeholders. Inside a route, it may name the groups of path_regex.
func decodeTemplate(n *node, extra ...string) Template {
	return decodeTemplateBy(n, dialect.parseLine, extra...)
}

func decodeTemplateBy(n *node, parser func(dialect, string) (Template, error), extra ...string) Template {
	if n == nil {
		return nil
	}
	template, _ := parse(n, func(text string) (Template, error) { return parser(dialect{n.decoder.groups, extra}, text) })
	warnOfVariables(n)
	for _, part := range template {
		if part.Placeholder == AuthField {
			n.decoder.config.ReadsAuthFields = true
		}
		if part.Placeholder < Client || part.Placeholder > RequestID {
			continue
		}
		name := placeholderNames[part.Placeholder]
		if _, isGroup := n.decoder.groups.find(name); isGroup {
			n.decoder.warn(n.position, "{%s} is the request's own, and not the group of that name; rename the group to use it", name)
		}
	}
	return template
}

// withGroups lets templates name the groups of these expressions, until the function that it returns is called.
func (d *decoder) withGroups(written []string, captor Captor) (restore func()) {
	outer := d.groups
	d.groups = &groupSource{written: written, captor: captor, outer: outer}
	return func() { d.groups = outer }
}

func (l dialect) parseLine(text string) (Template, error) {
	return l.parseField(strings.Trim(text, " \t"))
}

// parseField keeps the spaces at the ends, as a part of a field's value needs.
func (l dialect) parseField(text string) (Template, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return nil, fmt.Errorf("%s has a line break or a control character, which no header can hold; fold long values with >-", quote(text))
	}
	return l.parseText(text)
}

func (l dialect) parseURL(text string) (Template, error) {
	if text == "" || strings.ContainsAny(text, " \t") {
		return nil, fmt.Errorf("%s is not a URL or a path; write a space as %%20", quote(text))
	}
	return l.parseLine(text)
}

// parseText takes "{{" for a brace. A "}" needs no escape.
func (l dialect) parseText(text string) (Template, error) {
	var template Template
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			template = append(template, Part{Text: literal.String()})
			literal.Reset()
		}
	}
	for rest := text; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"):
			literal.WriteByte('{')
			rest = rest[2:]
		case rest[0] == '{':
			name, after, closed := strings.Cut(rest[1:], "}")
			if !closed {
				return nil, fmt.Errorf(`%s has a "{" that is never closed; write "{{" for a brace`, quote(text))
			}
			part, found := l.lookUp(name)
			if !found {
				return nil, l.unknown(name)
			}
			endLiteral()
			template, rest = append(template, part), after
		default:
			literal.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	endLiteral()
	return template, nil
}

// firstPlaceholders are those that no group hides: a file could have such a group before groups were placeholders.
var firstPlaceholders = placeholderNames[Client : RequestID+1]

func (l dialect) lookUp(name string) (part Part, found bool) {
	if captor, found := l.groups.find(name); found && !slices.Contains(firstPlaceholders, name) {
		return Part{Group, name, captor}, true
	}
	for placeholder, known := range placeholderNames {
		if member, found := spells(name, known); found {
			return Part{Placeholder: Placeholder(placeholder), Text: member}, true
		}
	}
	for _, known := range l.extra {
		if _, found := spells(name, known); found {
			return Part{Placeholder: Extra, Text: name}, true
		}
	}
	return Part{}, false
}

// memberPattern also fits the names of parameters, such as "tags[]".
var memberPattern = regexp.MustCompile(`^[^\x00-\x20"{}\x7f]{1,128}$`)

// spells reports whether name is the known one, or a member of its family.
func spells(name, known string) (member string, found bool) {
	if !strings.HasSuffix(known, ".") {
		return "", name == known && name != ""
	}
	member, found = strings.CutPrefix(name, known)
	return member, found && memberPattern.MatchString(member)
}

// find looks for a number only in the nearest source, and for a name in each.
func (s *groupSource) find(name string) (captor Captor, found bool) {
	for ; s != nil; s = s.outer {
		for _, entry := range s.written[len(s.compiled):] {
			s.compiled = append(s.compiled, regexp.MustCompile(entry)) // its key has checked it
		}
		if slices.ContainsFunc(s.compiled, func(e *regexp.Regexp) bool { return match.GroupIndex(e, name) >= 0 }) {
			return s.captor, true
		}
		if isNumber(name) {
			break
		}
	}
	return Captor{}, false
}

func isNumber(name string) bool { return name != "" && strings.Trim(name, "0123456789") == "" }

func (l dialect) unknown(name string) error {
	written := "{" + name + "}"
	if isNumber(name) {
		return fmt.Errorf(`%s names a group that the nearest path_regex lacks, or there is none; write "{{" for a brace`, quote(written))
	}
	var choices []string
	for _, known := range slices.Concat(placeholderNames[Client:], l.extra) {
		if strings.HasSuffix(known, ".") {
			known += "NAME"
		}
		choices = append(choices, "{"+known+"}")
	}
	return fmt.Errorf(`unknown placeholder %s (write "{{" for a brace); %s`, quote(written), suggest(written, choices))
}
