package pcre

import (
	"regexp"
	"strings"
)

type kind uint8

const (
	other   kind = iota
	literal      // one character that stands for itself
	flags
	capture
	lookaround
	group
	closing
)

// A token's text is spelled for Go.
type token struct {
	text string
	kind kind
	name string
	// isByte is whether it names a byte beyond ASCII, which Go would take for a character.
	isByte bool
}

var (
	tokenPattern = regexp.MustCompile(`(?s)^(?:\\Q.*?(?:\\E|$)|\\[xpP]\{\w*\}|\\x[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|` +
		`\(\?P?[<']([A-Za-z_]\w*)[>']|\(\?<?[=!]|\(\?[a-zA-Z-]*[:)]|\(\?|\{\d+,?\d*\}|.)`)
	respelled = map[string]string{`\Z`: `$`, `\h`: `[ \t]`, `\e`: `\x1b`, `\/`: `/`}
)

func scan(text string) (tokens []token) {
	for text != "" {
		found := tokenPattern.FindStringSubmatch(text)
		text = text[len(found[0]):]
		t := token{text: found[0], name: found[1]}
		if spelling, differs := respelled[t.text]; differs {
			t.text = spelling
		}
		switch last := t.text[len(t.text)-1]; {
		case t.text == "(" || t.name != "":
			t.text, t.kind = "(", capture // a name could clash with a placeholder's
		case t.text == ")":
			t.kind = closing
		case t.text[0] == '(' && (last == '=' || last == '!'):
			t.kind = lookaround
		case t.text[0] == '(' && last == ')':
			t.kind = flags
		case t.text[0] == '(':
			t.kind = group
		case len(t.text) == 1 && !strings.Contains(`.^$*+?|[\`, t.text), len(t.text) == 2 && t.text[0] == '\\' && strings.Contains(`.-_$*+?|()[]{}\`, t.text[1:]):
			t.kind = literal
		}
		t.text, t.isByte = respellClasses(t.text)
		tokens = append(tokens, t)
	}
	return tokens
}

func join(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteString(t.text)
	}
	return text.String()
}

// depthChange is 1 for a token that opens a group, and -1 for one that closes it.
func (t token) depthChange() int {
	switch t.kind {
	case capture, lookaround, group:
		return 1
	case closing:
		return -1
	}
	return 0
}

// findLookaround returns the indexes of the first one's parentheses, or -1 twice.
func findLookaround(tokens []token) (start, end int) {
	start, depth := -1, 0
	for i, t := range tokens {
		if start < 0 && t.kind == lookaround {
			start = i
		}
		if start < 0 {
			continue
		}
		if depth += t.depthChange(); depth == 0 {
			return start, i
		}
	}
	return -1, -1
}

// withoutLookahead rewrites before(?!ahead)after. If it cannot, it returns the original, which Go refuses.
func withoutLookahead(before, ahead, after []token, original string) (text, unless string) {
	fixed := before
	for len(fixed) > 0 && fixed[0].kind == flags {
		fixed = fixed[1:]
	}
	rest := join(after)
	switch {
	case (hasAlternatives(before, after) || !isBalanced(before)) && strings.HasPrefix(rest, ".*") && isLiteral(ahead) && onlyEnds(after[2:]):
		return join(before) + anythingBut(ahead) + rest, ""
	case hasAlternatives(before, after) || strings.IndexAny(rest, "*+?{") == 0:
	case len(fixed) > 0 && fixed[0].text == "^" && hasFixedWidth(fixed[1:]):
		// The lookahead can stand at one place only, so it is a second expression.
		return join(before) + rest, join(before) + "(?:" + join(ahead) + ")"
	case (rest == "" || rest == ".*" || rest == ".*$") && isLiteral(ahead) && isBalanced(before):
		return join(before) + anythingBut(ahead), ""
	}
	return original, ""
}

// onlyEnds reports whether a match that has come to these tokens meets nothing more than ) and $.
func onlyEnds(tokens []token) bool {
	depth, isSkipping := 0, false // over the other alternatives
	for _, t := range tokens {
		switch {
		case isSkipping:
			depth += t.depthChange()
			if depth < 0 {
				depth, isSkipping = 0, false
			}
		case t.text == "|":
			isSkipping = true
		case t.kind != closing && t.text != "$":
			return false
		}
	}
	return true
}

// anythingBut matches wherever the literal does not start.
func anythingBut(literal []token) string {
	c := literal[0].text
	if len(c) == 1 && strings.Contains("]-", c) {
		c = `\` + c
	}
	if len(literal) == 1 {
		return "(?:$|[^" + c + "])"
	}
	return "(?:$|[^" + c + "]|" + c + anythingBut(literal[1:]) + ")"
}

func hasAlternatives(parts ...[]token) bool {
	depth := 0
	for _, tokens := range parts {
		for _, t := range tokens {
			if depth += t.depthChange(); depth == 0 && t.text == "|" {
				return true
			}
		}
	}
	return false
}

func isBalanced(tokens []token) bool {
	depth := 0
	for _, t := range tokens {
		depth += t.depthChange()
	}
	return depth == 0
}

func hasFixedWidth(tokens []token) bool {
	for _, t := range tokens {
		if t.kind != literal && t.text != "." {
			return false
		}
	}
	return true
}

func isLiteral(tokens []token) bool {
	const longest = 64
	for _, t := range tokens {
		if t.kind != literal {
			return false
		}
	}
	return len(tokens) > 0 && len(tokens) <= longest
}
