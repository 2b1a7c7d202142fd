package config

import (
	"errors"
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

const byteOrderMark = "\uFEFF"

// YAML gives these no meaning, but the lexer miscounts lines that end in CR and
// refuses a tab before a comment or on a blank line.
var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	idleTabs = regexp.MustCompile(`(?m)^ *\t[ \t]*(#|$)`)
)

// source is one file on its way from bytes to nodes.
type source struct {
	*origin
	name    string
	lines   []string
	anchors map[string]*node
	tooBig  bool

	parts     []part // nil while it is read whole
	partsRead int
	skipped   int // lines above the text that is being parsed
}

// readYAML returns the file's one document, or nil if it is empty or its
// syntax is bad. key is the one that the document stands under.
func (o *origin) readYAML(name, key string) *node {
	if len(o.content) > maxFileSize {
		o.decoder.fail(Position{File: name}, "cannot read the configuration: %v", errTooLarge)
		return nil
	}
	s, text := o.newSource(name)
	if !s.checkCharacters() {
		return nil
	}
	if root := s.readInParts(key, partLines); root != nil {
		return root
	}
	return s.readWhole(text, key)
}

func (o *origin) newSource(name string) (s *source, text string) {
	text = lineEnds.Replace(strings.TrimPrefix(string(o.content), byteOrderMark))
	if strings.Contains(text, "\t") {
		text = idleTabs.ReplaceAllString(text, "$1")
	}
	return &source{origin: o, name: name, lines: strings.Split(text, "\n"), anchors: map[string]*node{}}, text
}

func (s *source) readWhole(text, key string) *node {
	body := s.parseDocument(text)
	if body == nil {
		return nil
	}
	if root := s.convert(body, key); !s.tooBig {
		return root
	}
	return nil
}

func (s *source) position(at *token.Token) Position {
	if at == nil || at.Position == nil {
		return Position{s.name, 1}
	}
	return Position{s.name, min(s.skipped+max(at.Position.Line, 1), len(s.lines))}
}

var noBreakSpace = regexp.MustCompile(`^[ -]*([\w-]+: *)?\x{A0}`)

func (s *source) checkCharacters() bool {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	for i, line := range s.lines {
		switch at := (Position{s.name, i + 1}); {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			s.decoder.fail(at, "this is not UTF-8 text; save the file as UTF-8")
		case strings.ContainsFunc(line, isControl):
			s.decoder.fail(at, "this line holds a control character: %s", quote(line))
		case noBreakSpace.MatchString(line):
			s.decoder.fail(at, "this line has no-break spaces around its key, as pasted text often does; use plain spaces")
		case strings.Contains(line, strings.Repeat("<", maxAngleRun+1)):
			s.decoder.fail(at, `this line has more than %d "<" in a row`, maxAngleRun)
		default:
			continue
		}
		return false
	}
	return true
}

func (s *source) parseDocument(text string) (body ast.Node) {
	defer func() {
		if recover() != nil { // the library indexes past the end of some malformed input
			s.decoder.fail(Position{s.name, 1}, "this file is not valid YAML")
			body = nil
		}
	}()
	s.decoder.progress.parsed(len(text))
	tokens, ok := s.oneDocument(rejoinColons(lexer.Tokenize(text)))
	if !ok || !s.checkShape(tokens) {
		return nil
	}
	file, err := yamlparser.Parse(tokens, 0, yamlparser.AllowDuplicateMapKey())
	if err != nil {
		s.failSyntax(err)
		return nil
	}
	for _, document := range file.Docs {
		if document.Body != nil && document.Body.Type() != ast.DirectiveType {
			return document.Body
		}
	}
	return nil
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
func (s *source) oneDocument(tokens token.Tokens) (content token.Tokens, ok bool) {
	content = make(token.Tokens, 0, len(tokens))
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
			s.decoder.fail(s.position(end), "a second YAML document starts here; remove the %q, since a configuration is one document", end.Value)
			return nil, false
		default:
			content = append(content, t)
		}
	}
	return content, true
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

func (s *source) failSyntax(err error) {
	at, message := Position{s.name, 1}, err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		at, message = s.position(syntax.GetToken()), syntax.GetMessage()
	}
	line := s.lines[at.Line-1]
	if indentedWithTab.MatchString(line) {
		s.decoder.fail(at, tabAdvice)
		return
	}
	advice := "check the indentation, brackets and quotes here and just above"
	for _, usual := range syntaxAdvice {
		if usual.line.MatchString(line) {
			advice = usual.advice
			break
		}
	}
	s.decoder.fail(at, "not valid YAML (%.200s); %s", message, advice)
}
