package pcre

import (
	"regexp"
	"strings"
	"unicode"
)

var (
	// classItem is an escape, or a range that takes in every byte beyond ASCII.
	classItem = regexp.MustCompile(`(?s)\\x(?:7[b-fB-F]|80)-\\x[fF]{2}|\\x\{\w*\}|\\x[[:xdigit:]]{2}|\\[0-7]{3}|\\.`)
	highByte  = regexp.MustCompile(`^\\(?:x\{?0*[89a-fA-F][[:xdigit:]]\}?|[23][0-7]{2})$`)
	// Go's \s lacks the vertical tab, and its \v is nothing else.
	spaces = map[string]string{`\s`: `[:space:]`, `\S`: `[:^space:]`, `\v`: `\n-\r`}
)

// respellClasses writes a token's sets of bytes as sets of characters, and reports whether it names a byte
// that has no such spelling.
func respellClasses(text string) (respelled string, isByte bool) {
	if set, found := spaces[text]; found {
		return "[" + set + "]", false
	}
	if text[0] != '[' {
		return text, highByte.MatchString(text)
	}
	hasRange := false
	respelled = classItem.ReplaceAllStringFunc(text, func(item string) string {
		if set, found := spaces[item]; found {
			return set
		}
		if first, _, isRange := strings.Cut(item, `-\x`); isRange {
			hasRange = true
			return first + `-\x{10ffff}`
		}
		isByte = isByte || highByte.MatchString(item)
		return item
	})
	if !hasRange {
		return respelled, isByte
	}
	// The range holds the Kelvin sign and the long s, so it would match k and s wherever case is ignored.
	hasLetters := strings.ContainsFunc(classItem.ReplaceAllString(text, ""), unicode.IsLetter)
	return "(?-i:" + respelled + ")", isByte || hasLetters
}
