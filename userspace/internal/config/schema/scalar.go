package schema

import (
	"slices"
	"strconv"
	"strings"
)

// A Scalar is the schema of one kind of plain value. The decoder reads a scalar's text, whereas
// a validator sees what YAML makes of it, so 80 and "80" must both fit.
type Scalar object

// Text is any plain value.
func Text() Scalar { return Scalar{"type": []string{"string", "number", "boolean"}} }

// Matching is a string that a regular expression matches. Its syntax must be both Go's and JavaScript's.
func Matching(pattern string) Scalar { return Scalar{"type": "string", "pattern": pattern} }

// Quantity is a whole number from zero, or a string that pattern matches.
func Quantity(pattern string) Scalar {
	return Scalar{"type": []string{"integer", "string"}, "minimum": 0, "pattern": pattern}
}

// Integer is a whole number from least to most.
func Integer(least, most int) Scalar {
	return Scalar{"type": []string{"integer", "string"}, "minimum": least, "maximum": most, "pattern": `^[-+]?[0-9]+$`}
}

// Enum is one of the choices.
func Enum(choices ...string) Scalar {
	var values []any
	for _, choice := range choices {
		values = append(values, choice)
		number, err := strconv.ParseFloat(choice, 64)
		if err == nil && strconv.FormatFloat(number, 'f', -1, 64) == strings.TrimSuffix(choice, ".0") && !slices.Contains(values, any(number)) {
			values = append(values, number)
		}
	}
	return Scalar{"enum": values}
}

// Boolean is value, or one of the lower-case words for it in any case.
func Boolean(value bool, words []string) Scalar {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if r == '|' {
			pattern.WriteRune(r)
		} else {
			pattern.WriteString("[" + strings.ToUpper(string(r)) + string(r) + "]")
		}
	}
	return Scalar{"anyOf": []Scalar{{"enum": []bool{value}}, Matching("^(" + pattern.String() + ")$")}}
}
