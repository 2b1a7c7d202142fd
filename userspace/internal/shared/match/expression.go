package match

import (
	"bytes"
	"io"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// unbrokenSteps is the most that one match takes without a pause. Up to here package regexp has a method
// that is five times as fast as the one that can be paused.
const unbrokenSteps = 256 << 10

// An expression is a regular expression that counts its cost to the request.
type expression struct {
	*regexp.Regexp
	size    int    // in instructions
	literal []byte // part of every match; may be empty
}

func newExpression(written string) expression {
	compiled := regexp.MustCompile(written)
	tree, _ := syntax.Parse(written, syntax.Perl) // these are MustCompile's own steps
	program, _ := syntax.Compile(tree.Simplify())
	literal, _ := compiled.LiteralPrefix()
	return expression{compiled, len(program.Inst), []byte(literal)}
}

// finds is Match, with pauses if it takes long.
func (e *expression) finds(text []byte, r *Request) bool {
	if steps := len(text) * e.size; steps <= unbrokenSteps {
		return r.spend(steps) && e.Match(text)
	}
	// Match would have looked for the literal first, and MatchReader cannot.
	return r.spend(len(text)) && bytes.Contains(text, e.literal) && e.MatchReader(&pacedText{text, e.size, r})
}

// A pacedText ends early if its request is abandoned.
type pacedText struct {
	rest    []byte
	steps   int // for each rune
	request *Request
}

func (t *pacedText) ReadRune() (letter rune, width int, err error) {
	if len(t.rest) == 0 || !t.request.spend(t.steps) {
		return 0, 0, io.EOF
	}
	letter, width = utf8.DecodeRune(t.rest)
	t.rest = t.rest[width:]
	return letter, width, nil
}
