// Package syntax parses one YAML document, within bounds and with advice for the usual mistakes.
// It mends or refuses what the YAML library would misread.
package syntax

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	yamlparser "github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// A Mistake is what keeps a text from being parsed.
type Mistake struct {
	Line    int // from 1
	Message string
}

// YAML gives these no meaning, but the lexer miscounts lines that end in CR and
// refuses a tab before a comment or on a blank line.
var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	idleTabs = regexp.MustCompile(`(?m)^ *\t[ \t]*(#|$)`)
)

// Normalize prepares a text for CheckCharacters and Parse. Its lines keep their numbers.
func Normalize(text string) string {
	text = lineEnds.Replace(text)
	if strings.Contains(text, "\t") {
		text = idleTabs.ReplaceAllString(text, "$1")
	}
	return text
}

// Line returns the number of the line, among lines, that holds a token. The token may be nil.
func Line(at *token.Token, lines []string) int {
	if at == nil || at.Position == nil {
		return 1
	}
	return min(max(at.Position.Line, 1), len(lines))
}

var noBreakSpace = regexp.MustCompile(`^[ -]*([\w-]+: *)?\x{A0}`)

// CheckCharacters returns the first line that Parse must not be given, or nil.
func CheckCharacters(lines []string) *Mistake {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	for i, line := range lines {
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return &Mistake{i + 1, "this is not UTF-8 text; save the file as UTF-8"}
		case strings.ContainsFunc(line, isControl):
			return &Mistake{i + 1, fmt.Sprintf("this line holds a control character: %.80q", line)}
		case noBreakSpace.MatchString(line):
			return &Mistake{i + 1, "this line has no-break spaces around its key, as pasted text often does; use plain spaces"}
		case strings.Contains(line, strings.Repeat("<", maxAngleRun+1)):
			return &Mistake{i + 1, fmt.Sprintf(`this line has more than %d "<" in a row`, maxAngleRun)}
		}
	}
	return nil
}

// Parse returns the content of the text's one document, which is nil if it is empty or has a mistake.
func Parse(text string) (body ast.Node, mistake *Mistake) {
	defer func() {
		if recover() != nil { // the library indexes past the end of some malformed input
			body, mistake = nil, &Mistake{1, "this file is not valid YAML"}
		}
	}()
	lines := strings.Split(text, "\n")
	tokens, mistake := oneDocument(rejoinColons(lexer.Tokenize(text)), lines)
	if mistake == nil {
		mistake = checkShape(tokens, lines)
	}
	if mistake != nil {
		return nil, mistake
	}
	file, err := yamlparser.Parse(tokens, 0, yamlparser.AllowDuplicateMapKey())
	if err != nil {
		return nil, explain(err, lines)
	}
	for _, document := range file.Docs {
		if document.Body != nil && document.Body.Type() != ast.DirectiveType {
			return document.Body, nil
		}
	}
	return nil, nil
}

// rejoinColons mends the items of a list inside braces, as in {from: [2001:db8::1]}.
// The lexer cuts them at their first colon, though no space follows it.
func rejoinColons(tokens token.Tokens) (mended token.Tokens) {
	isPlain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator }
	mended = make(token.Tokens, 0, len(tokens))
	var brackets []token.Type
	for i, t := range tokens {
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			brackets = append(brackets, t.Type)
		case len(brackets) == 0:
		case t.Type == token.SequenceEndType || t.Type == token.MappingEndType:
			brackets = brackets[:len(brackets)-1]
		case brackets[len(brackets)-1] == token.SequenceStartType && tokens[i-1].Type == token.MappingValueType &&
			isPlain(t) && strings.HasPrefix(t.Origin, t.Value):
			text, at := ":"+t.Value, tokens[i-1].Position
			mended = mended[:len(mended)-1]
			if head := mended[len(mended)-1]; isPlain(head) {
				text, at, mended = head.Value+text, head.Position, mended[:len(mended)-1]
			}
			t = token.String(text, text, at)
		}
		mended = append(mended, t)
	}
	return mended
}

// oneDocument drops comments, directives and document markers, and refuses
// content after a marker that follows content.
func oneDocument(tokens token.Tokens, lines []string) (token.Tokens, *Mistake) {
	content := make(token.Tokens, 0, len(tokens))
	var end *token.Token
	directiveLine := 0
	for _, t := range tokens {
		switch {
		case t.Type == token.CommentType || t.Position.Line == directiveLine:
		case t.Type == token.DirectiveType && len(content) == 0:
			directiveLine = t.Position.Line
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			if len(content) > 0 {
				end = t
			}
		case end != nil:
			return nil, &Mistake{Line(end, lines), fmt.Sprintf("a second YAML document starts here; remove the %q, since a configuration is one document", end.Value)}
		default:
			content = append(content, t)
		}
	}
	return content, nil
}

const tabAdvice = "this line is indented with a tab; YAML needs spaces"

var indentedWithTab = regexp.MustCompile(`^[ -]*\t`)

// syntaxAdvice explains the usual causes of a syntax error, by the look of its line.
var syntaxAdvice = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`(^|[^"'])\[[0-9A-Fa-f:.]+\]:\d`), `put an IPv6 address with a port in quotes, as in "[::1]:443"`},
	{regexp.MustCompile(`[0-9A-Fa-f]::\s*($|[,\]}#])`), `put an address that ends in a colon in quotes`},
	{regexp.MustCompile(`\{[a-z_]+\}`), `put a value with a {placeholder} in quotes`},
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
}

func explain(err error, lines []string) *Mistake {
	at, message := 1, err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		at, message = Line(syntax.GetToken(), lines), syntax.GetMessage()
	}
	line := lines[at-1]
	if indentedWithTab.MatchString(line) {
		return &Mistake{at, tabAdvice}
	}
	advice := "check the indentation, brackets and quotes here and just above"
	for _, usual := range syntaxAdvice {
		if usual.line.MatchString(line) {
			advice = usual.advice
			break
		}
	}
	return &Mistake{at, fmt.Sprintf("not valid YAML (%.200s); %s", message, advice)}
}
