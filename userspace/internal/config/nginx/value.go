package nginx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

const maxValueParts, maxValueText = 256, 64 << 10

// A value is a string of nginx's, as far as it is known before a request comes.
type value []part

// A part is text, one of Cutwater's placeholders, or a variable that Cutwater has nothing for.
type part struct {
	text        string
	placeholder string
	pattern     *pcre.Pattern // whose group the placeholder is
	unknown     string
}

func text(s string) value {
	if s == "" {
		return nil
	}
	return value{{text: s}}
}

func placeholder(name string) value { return value{{placeholder: name}} }

var (
	currentPath  = placeholder("current_path")
	currentQuery = placeholder("current_query")
)

func join(values ...value) (joined value) {
	for _, p := range slices.Concat(values...) {
		if end := len(joined) - 1; end >= 0 && p.text != "" && joined[end].text != "" {
			joined[end].text += p.text
		} else {
			joined = append(joined, p)
		}
		if len(joined) > maxValueParts || len(last(joined).text) > maxValueText {
			return value{{unknown: "a value this long"}}
		}
	}
	return joined
}

// start returns the text that the value starts with, and the rest.
func (v value) start() (string, value) {
	if len(v) > 0 && v[0].text != "" {
		return v[0].text, v[1:]
	}
	return "", v
}

func (v value) constant() (string, bool) {
	start, rest := v.start()
	return start, len(rest) == 0
}

func (v value) is(name string) bool { return len(v) == 1 && v[0].placeholder == name }

// tail returns the pattern if the value is all of the current path after the pattern's Before.
func (v value) tail() *pcre.Pattern {
	if len(v) == 1 && v[0].pattern != nil && v[0].pattern.IsTail && v[0].pattern.Anchored {
		return v[0].pattern
	}
	return nil
}

// unknown names the first part that cannot be written, or is empty.
func (v value) unknown() string {
	for _, p := range v {
		if p.unknown != "" {
			return p.unknown
		}
	}
	return ""
}

// cut splits the value at the first separator in its text.
func (v value) cut(separator string) (before, after value, found bool) {
	for i, p := range v {
		if left, right, found := strings.Cut(p.text, separator); found {
			return join(v[:i], text(left)), join(text(right), v[i+1:]), true
		}
	}
	return v, nil, false
}

func (v value) mapText(change func(string) string) value {
	v = slices.Clone(v)
	for i := range v {
		v[i].text = change(v[i].text)
	}
	return v
}

// String returns the value as a template.
func (v value) String() string {
	var template strings.Builder
	for _, p := range v {
		if p.placeholder != "" {
			template.WriteString("{" + p.placeholder + "}")
		}
		template.WriteString(strings.ReplaceAll(p.text, "{", "{{"))
	}
	return template.String()
}

var variablePattern = regexp.MustCompile(`\$(is_args\$(?:args|query_string)\b|[1-9]|\w+|\{\w+\})`)

// variableName is in lower case, but for the name of a cookie or a parameter, which Cutwater compares as it is.
func variableName(written string) string {
	name := strings.Trim(written, "${}")
	if strings.HasPrefix(name, "cookie_") || strings.HasPrefix(name, "arg_") {
		return name
	}
	return strings.ToLower(name)
}

// interpolate replaces each variable in the text by what lookUp gives for its name.
func interpolate(written string, lookUp func(name string) value) value {
	if !strings.Contains(written, "$") {
		return text(written)
	}
	var values []value
	done := 0
	for _, found := range variablePattern.FindAllStringIndex(written, -1) {
		values = append(values, text(written[done:found[0]]), lookUp(variableName(written[found[0]:found[1]])))
		done = found[1]
	}
	return join(append(values, text(written[done:]))...)
}
