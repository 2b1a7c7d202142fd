package config

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"github.com/cutwater/cutwater/userspace/internal/config/syntax"
)

const byteOrderMark = "\uFEFF"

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
	text = syntax.Normalize(strings.TrimPrefix(string(o.content), byteOrderMark))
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

func (s *source) checkCharacters() bool {
	mistake := syntax.CheckCharacters(s.lines)
	s.report(mistake)
	return mistake == nil
}

func (s *source) parseDocument(text string) ast.Node {
	s.decoder.progress.parsed(len(text))
	body, mistake := syntax.Parse(text)
	s.report(mistake)
	return body
}

func (s *source) report(mistake *syntax.Mistake) {
	if mistake != nil {
		s.decoder.fail(Position{s.name, s.skipped + mistake.Line}, "%s", mistake.Message)
	}
}

func (s *source) position(at *token.Token) Position {
	return Position{s.name, s.skipped + syntax.Line(at, s.lines[s.skipped:])}
}
