package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// usualKeys is room for all that a route may have.
const usualKeys = 48

// section is a mapping with fixed keys. Asking for a key is what makes it
// known, so ask for every key, present or not, and then call finish.
type section struct {
	node    *node
	entries []entry
	known   []string
	ignored string // see ignore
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
	case n.is(probe) && n.form.Keys == nil:
		n.form.Keys = map[string]*schema.Form{}
	}
	return s
}

// pairs returns the entries of a mapping whose keys the user chooses.
func (n *node) pairs() []entry {
	if n.is(probe) {
		return []entry{{n.probe(&schema.Form{}), n.probeBelow(&n.form.Values)}}
	}
	return n.section().entries
}

// sectionOr is section for a value that has a short form: a lone scalar stands
// for the value of key.
func (n *node) sectionOr(key string) *section {
	if n.is(probe) {
		n.form.Short = key
	}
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
	if s.node == nil {
		return nil
	}
	if s.known == nil {
		s.known = make([]string, 0, usualKeys)
	}
	s.known = append(s.known, key)
	if s.node.is(probe) {
		s.entries = append(s.entries, entry{&node{text: key}, s.node.probe(s.node.form.Key(key))})
	}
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
	if value.is(probe) {
		s.node.form.Required = append(s.node.form.Required, key)
	}
	return value
}

// lacks makes finish report that the section needs what.
func (s *section) lacks(what string) { s.missing = append(s.missing, what) }

// ignore accepts the keys that start with prefix, whatever they hold.
func (s *section) ignore(prefix string) {
	s.ignored = prefix
	if s.node.is(probe) {
		s.node.form.FreePrefix = prefix
	}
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
		if slices.Contains(s.known, key) || s.ignored != "" && strings.HasPrefix(key, s.ignored) {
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
