package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// node is a YAML value, with aliases and merges resolved. A nil *node is a key
// that the file leaves out, and reads as an empty list or section.
type node struct {
	*origin
	position Position
	key      string // the key it stands under, for messages
	kind     kind
	text     string  // of a scalar, as written: 007 stays 007
	items    []*node // of a sequence
	entries  []entry // of a mapping, in the file's order

	size, depth int // with aliases expanded
}

// origin is what the nodes of one file share.
type origin struct {
	decoder  *decoder
	dir      string // where relative paths start
	content  []byte
	includer *origin // nil for the main file
	nesting  int     // how many files lie above it
}

type entry struct{ key, value *node }

type kind uint8

const (
	empty kind = iota
	scalar
	sequence
	mapping
	broken // already reported
)

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

// isOff reports whether n is "none", or a switch that is off.
func (n *node) isOff() bool {
	if !n.is(scalar) {
		return false
	}
	on, err := parseBool(n.text)
	return n.text == "none" || err == nil && !on
}

// fail reports an error at n's line, under the name of its key.
func (n *node) fail(format string, args ...any) {
	if n.kind == broken {
		return
	}
	message := fmt.Sprintf(format, args...)
	if n.key != "" {
		message = n.key + ": " + message
	}
	n.decoder.fail(n.position, "%s", message)
}

// list returns n's items, with includes spliced in. One value stands for a list of one.
func (n *node) list() []*node {
	switch {
	case n == nil || n.kind == empty:
		return nil
	case n.kind == sequence:
		return splice(n.items)
	case n.isInclude():
		return splice([]*node{n})
	}
	return []*node{n}
}

// filledList is list for a key that would change its meaning if it were empty.
func (n *node) filledList() []*node {
	items := n.list()
	if n != nil && len(items) == 0 {
		n.fail("needs at least one value")
	}
	return items
}

// absolute resolves a path that n's file holds.
func (n *node) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(n.dir, path)
}

// parser turns a scalar's text into a value. Its error says what to write instead.
type parser[T any] func(text string) (T, error)

// parse returns the scalar n's value. It reports a bad one, and is silent if n is nil.
func parse[T any](n *node, from parser[T]) (value T, ok bool) {
	switch {
	case n == nil:
	case n.kind == scalar:
		parsed, err := from(n.text)
		if err == nil {
			return parsed, true
		}
		n.fail("%v", err)
	case n.kind == empty:
		n.fail("has no value")
	case n.kind == sequence:
		n.fail("takes one value, not a list; if the brackets are part of it, put it in quotes")
	default:
		n.fail(`takes a plain value; if it has braces, holds ": " or ends in ":", put it in quotes`)
	}
	return value, false
}

// parseList returns the good values of a list that must not be empty.
func parseList[T any](n *node, from parser[T]) []T {
	var values []T
	for _, item := range n.filledList() {
		if value, ok := parse(item, from); ok {
			values = append(values, value)
		}
	}
	return values
}

// read overwrites *target if n is present and good, so a default or an
// inherited value is whatever was there before.
func read[T any](n *node, target *T, from parser[T]) {
	if value, ok := parse(n, from); ok {
		*target = value
	}
}

// section is a mapping with fixed keys. Asking for a key is what makes it
// known, so ask for every key, present or not, and then call finish.
type section struct {
	node    *node
	entries []entry
	known   []string
	ignored map[string]bool
	missing []string
	lacked  func(key string) bool // see sectionFor; may be nil
}

func (n *node) section() *section {
	s := &section{node: n}
	switch {
	case n.is(mapping):
		s.entries = n.entries
	case n.is(scalar):
		n.fail(`expected keys with values ("key: value", with a space after the colon), but found %s`, quote(n.text))
	case n.is(sequence):
		n.fail("expected keys with values, but found a list")
	}
	return s
}

// sectionOr is section for a value that has a short form: a lone scalar stands
// for the value of key.
func (n *node) sectionOr(key string) *section {
	if !n.is(scalar) {
		return n.section()
	}
	return &section{node: n, entries: []entry{{&node{text: key}, n}}}
}

// offers reports whether key may stand in this section.
func (s *section) offers(key string) bool { return s.lacked == nil || !s.lacked(key) }

// get returns key's value, or nil.
func (s *section) get(key string) *node {
	if !s.offers(key) {
		return nil
	}
	s.known = append(s.known, key)
	return s.peek(key)
}

// peek is get for a key that is decoded elsewhere.
func (s *section) peek(key string) *node {
	for _, entry := range s.entries {
		if entry.key.text == key {
			return entry.value
		}
	}
	return nil
}

// require is get for a key whose absence finish reports.
func (s *section) require(key string) *node {
	value := s.get(key)
	if value == nil {
		s.lacks(strconv.Quote(key))
	}
	return value
}

// lacks makes finish report that the section needs what.
func (s *section) lacks(what string) { s.missing = append(s.missing, what) }

// ignore accepts key without ever suggesting it.
func (s *section) ignore(key string) {
	if s.ignored == nil {
		s.ignored = map[string]bool{}
	}
	s.ignored[key] = true
}

// finish reports the keys that nobody asked for or, if there are none, those
// that are missing: a misspelt key is one mistake, not two.
func (s *section) finish() {
	if !s.node.is(mapping) && !s.node.is(empty) {
		return
	}
	allKnown := true
	for _, entry := range s.entries {
		key := entry.key.text
		if slices.Contains(s.known, key) || s.ignored[key] {
			continue
		}
		allKnown = false
		if s.offers(key) {
			entry.key.fail("unknown key %s; %s", quote(key), suggest(key, s.known))
		}
	}
	if allKnown && len(s.missing) > 0 {
		s.node.fail("needs %s", strings.Join(s.missing, " and "))
	}
}

// suggest names the choice nearest to word or, if none is near, lists them.
func suggest(word string, choices []string) string {
	const maxListed, maxCompared = 24, 64
	word = strings.ToLower(word[:min(len(word), maxCompared)])
	distance := func(choice string) int { return levenshtein.ComputeDistance(word, strings.ToLower(choice)) }
	nearest := slices.MinFunc(choices, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= max(2, len(nearest)/3) || len(choices) > maxListed {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the choices are " + strings.Join(choices, ", ")
}

// quote shows the operator's text in a message, escaped and cut to fit a line.
func quote(text string) string {
	const maxShown = 80
	if len(text) > maxShown {
		return strconv.Quote(strings.ToValidUTF8(text[:maxShown], "")) + "..."
	}
	return strconv.Quote(text)
}
