package syntax

import "strings"

// skipLua skips a block of Lua and its closing brace, and reports whether there was one.
// Braces in Lua's strings and comments do not count.
func (s *scanner) skipLua() bool {
	for depth := 1; depth > 0; {
		if s.rest == "" {
			return false
		}
		switch s.rest[0] {
		case '{':
			depth++
		case '}':
			depth--
		}
		n := luaTokenLength(s.rest)
		if n < 0 {
			return false
		}
		s.advance(n)
	}
	return true
}

// luaTokenLength measures the string or comment that text starts with. It is -1 if that has no
// end, and 1 for anything else.
func luaTokenLength(text string) int {
	if text[0] == '"' || text[0] == '\'' {
		return quotedLength(text)
	}
	body, comment := strings.CutPrefix(text, "--")
	if closer := longBracket(body); closer != "" {
		_, after, closed := strings.Cut(body, closer)
		if !closed {
			return -1
		}
		return len(text) - len(after)
	}
	if comment {
		return lineLength(text)
	}
	return 1
}

// longBracket returns the "]==]" that closes the "[==[" which text starts with, if it does.
func longBracket(text string) string {
	inside, opens := strings.CutPrefix(text, "[")
	if !opens {
		return ""
	}
	after := strings.TrimLeft(inside, "=")
	if !strings.HasPrefix(after, "[") {
		return ""
	}
	return "]" + inside[:len(inside)-len(after)] + "]"
}
