package syntax

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// MaxDepth bounds lists and mappings inside one another.
const MaxDepth = 64

// The YAML parser's time and memory grow with the square of the depth and of each of these, so
// they are bounded on the tokens, before it runs.
const (
	maxKeyPath     = 512    // bytes of the keys that lead to one value
	maxMappingKeys = 10_000 // keys of one mapping
	maxEmptyValues = 1_000  // keys and list items with nothing after them
	maxAngleRun    = 256    // "<" in a row; the lexer pays for these, so they are checked on the text
)

// level is a list or mapping that is still open.
type level struct {
	opener  token.Type
	column  int // of a block's keys or dashes; 0 inside brackets
	keys    int
	keyPath int  // up to and including its current key
	valued  bool // its current entry has a colon
}

// shape follows the nesting of a stream of tokens.
type shape struct {
	levels      []level // the first stands for the file
	emptyValues int
}

// checkShape refuses tokens that pass a bound, and indentation by tabs, which
// the parser sometimes takes for none.
func checkShape(tokens token.Tokens, lines []string) *Mistake {
	shape := shape{levels: []level{{column: -1}}}
	checkedLine := 0
	for i, t := range tokens {
		shape.follow(tokens, i)
		at, complaint := Line(t, lines), cmp.Or(shape.complaint(), tokenComplaint(tokens, i))
		if (t.Type == token.MappingValueType || t.Type == token.SequenceEntryType) && !shape.inBrackets() && at != checkedLine {
			checkedLine = at
			if indentedWithTab.MatchString(lines[at-1]) {
				complaint = tabAdvice
			}
		}
		if complaint != "" {
			return &Mistake{at, complaint}
		}
	}
	return nil
}

// tokenComplaint refuses what the library would misread, or nest without bound.
func tokenComplaint(tokens token.Tokens, i int) string {
	t, previous := tokens[i], tokens[max(i-1, 0)].Type
	switch t.Type {
	case token.TagType:
		return "YAML tags are not supported; put a value that starts with ! in quotes"
	case token.MappingKeyType:
		return "explicit YAML keys are not supported; put a value that starts with ? in quotes"
	case token.AnchorType:
		if i >= 2 && tokens[i-2].Type == token.AnchorType {
			return "a value has one anchor at most"
		}
	case token.SingleQuoteType, token.InvalidType:
	default:
		inBlock := previous == token.LiteralType || previous == token.FoldedType
		if !inBlock && strings.Contains(strings.TrimSpace(t.Origin), "\t") {
			return `this value has a tab inside it; write a space, or \t in double quotes`
		}
	}
	return ""
}

func (s *shape) top() *level      { return &s.levels[len(s.levels)-1] }
func (s *shape) inBrackets() bool { return s.top().column == 0 }
func (s *shape) pop()             { s.levels = s.levels[:len(s.levels)-1] }

func (s *shape) push(opener token.Type, column int) {
	s.levels = append(s.levels, level{opener: opener, column: column, keyPath: s.top().keyPath})
}

func (s *shape) follow(tokens token.Tokens, i int) {
	previous, t, next := tokens[max(i-1, 0)], tokens[i], tokens[min(i+1, len(tokens)-1)]
	switch t.Type {
	case token.MappingStartType, token.SequenceStartType:
		s.push(t.Type, 0)
	case token.CollectEntryType:
		if s.top().opener == token.MappingStartType && (!s.top().valued || previous.Type == token.MappingValueType) {
			s.emptyValues++
		}
		s.top().valued = false
	case token.MappingEndType, token.SequenceEndType:
		if t.Type == token.MappingEndType && previous.Type != token.MappingStartType && previous.Type != token.CollectEntryType &&
			(!s.top().valued || previous.Type == token.MappingValueType) {
			s.emptyValues++
		}
		if s.inBrackets() {
			s.pop()
		}
	case token.SequenceEntryType:
		s.enter(t.Type, t.Position.Column)
		if next.Position.Column <= t.Position.Column {
			s.emptyValues++
		}
	case token.MappingValueType:
		column := previous.Position.Column
		if !s.inBrackets() {
			s.enter(t.Type, column)
			if next.Position.Column < column || next.Position.Column == column && next.Type != token.SequenceEntryType {
				s.emptyValues++
			}
		}
		top := s.top()
		top.keys++
		top.valued = true
		top.keyPath = s.levels[len(s.levels)-2].keyPath + len(previous.Value)
	}
}

// enter makes the block of this kind and column the innermost level. A list
// may stand in the column of the mapping that holds it.
func (s *shape) enter(opener token.Type, column int) {
	column = max(column, 1)
	for s.top().column > column || s.top().column == column && s.top().opener == token.SequenceEntryType && opener != token.SequenceEntryType {
		s.pop()
	}
	if s.top().column != column || s.top().opener != opener {
		s.push(opener, column)
	}
}

func (s *shape) complaint() string {
	switch {
	case len(s.levels)-1 > MaxDepth:
		return fmt.Sprintf("values are nested more than %d deep", MaxDepth)
	case s.top().keyPath > maxKeyPath:
		return fmt.Sprintf("this key and those above it are longer than %d bytes together", maxKeyPath)
	case s.top().keys > maxMappingKeys:
		return fmt.Sprintf("a mapping has more than %d keys", maxMappingKeys)
	case s.emptyValues > maxEmptyValues:
		return fmt.Sprintf("more than %d keys or list items have no value", maxEmptyValues)
	}
	return ""
}
