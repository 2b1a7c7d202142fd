package syntax

import (
	"fmt"
	"strings"
)

const (
	spaces       = " \t\r\n"
	maxArguments = 100_000
)

// A scanner splits one file into directives, by the rules of nginx's ngx_conf_read_token.
type scanner struct {
	file string
	rest string // the text that is still unread
	line int    // of the start of rest
}

func newScanner(file, text string) *scanner {
	return &scanner{file: file, rest: strings.TrimPrefix(text, "\uFEFF"), line: 1}
}

func (s *scanner) advance(n int) {
	s.line += strings.Count(s.rest[:n], "\n")
	s.rest = s.rest[n:]
}

func (s *scanner) errorf(format string, args ...any) error {
	return &Error{s.file, s.line, fmt.Sprintf(format, args...)}
}

// directive reads up to and including a ";" or "{". It returns nil before a "}" and at the file's end.
func (s *scanner) directive() (*Directive, error) {
	var d *Directive
	for {
		s.skipBlanks()
		if s.rest == "" || s.rest[0] == '}' {
			if d != nil {
				return nil, d.errorf(`%q does not end with ";"`, d.Name)
			}
			return nil, nil
		}
		if c := s.rest[0]; c == ';' || c == '{' {
			if d == nil {
				return nil, s.errorf(`unexpected "%c"`, c)
			}
			s.advance(1)
			d.IsBlock = c == '{'
			return d, nil
		}
		line := s.line
		word, err := s.word()
		switch {
		case err != nil:
			return nil, err
		case d == nil:
			d = &Directive{Name: word, File: s.file, Line: line}
		case len(d.Args) == maxArguments:
			return nil, d.errorf("%q has more than %d arguments", d.Name, maxArguments)
		default:
			d.Args = append(d.Args, word)
		}
	}
}

// endBlock takes the brace that closes opener. With no opener, the file must be at its end.
func (s *scanner) endBlock(opener *Directive) error {
	switch {
	case opener == nil && s.rest != "":
		return s.errorf(`unexpected "}"`)
	case opener != nil && s.rest == "":
		return opener.errorf("the block of %q is never closed", opener.Name)
	case opener != nil:
		s.advance(1)
	}
	return nil
}

// skipBlanks skips spaces and comments. A "#" starts a comment only where a word could start.
func (s *scanner) skipBlanks() {
	for {
		s.advance(len(s.rest) - len(strings.TrimLeft(s.rest, spaces)))
		if !strings.HasPrefix(s.rest, "#") {
			return
		}
		s.advance(lineLength(s.rest))
	}
}

func lineLength(text string) int {
	line, _, _ := strings.Cut(text, "\n")
	return len(line)
}

func (s *scanner) word() (string, error) {
	quoted := s.rest[0] == '"' || s.rest[0] == '\''
	measure := bareLength
	if quoted {
		measure = quotedLength
	}
	n := measure(s.rest)
	if n < 0 {
		return "", s.errorf("the quote %c is never closed", s.rest[0])
	}
	if n > maxWord {
		return "", s.errorf("a word is longer than %d KiB", maxWord>>10)
	}
	word := s.rest[:n]
	s.advance(n)
	if quoted {
		// The ")" of an `if` may follow at once, and starts a word of its own.
		if s.rest != "" && !strings.Contains(spaces+";{)", s.rest[:1]) {
			return "", s.errorf("unexpected %q after a closing quote", s.rest[:1])
		}
		word = word[1 : n-1]
	}
	if strings.Contains(word, `\`) {
		word = escapes.Replace(word)
	}
	return word, nil
}

// Any other backslash stays, which is how regular expressions keep theirs.
var escapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")

// quotedLength measures the string that text starts with, quotes included, or is -1 if it has no end.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i + 1
		}
	}
	return -1
}

// bareLength measures the unquoted word that text starts with. Quotes, "#" and "}" do not end it,
// nor does the brace of "${name}".
func bareLength(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '$':
			for i+1 < len(text) && text[i+1] == '{' {
				i++
			}
		case ' ', '\t', '\r', '\n', ';', '{':
			return i
		}
	}
	return len(text)
}
