package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// node is a YAML value, with aliases and merges resolved. A nil *node is a key
// that the file leaves out, and reads as an empty list or section.
type node struct {
	*origin
	position Position
	key      string  // the key it stands under, for messages
	text     string  // of a scalar, as written: 007 stays 007
	items    []*node // of a sequence
	entries  []entry // of a mapping, in the file's order

	size  int // with aliases expanded, as is depth
	depth int32
	kind  kind
}

// origin is what the nodes of one file share.
type origin struct {
	decoder  *decoder
	dir      string // where relative paths start
	content  []byte
	includer *origin // nil for the main file
	nesting  int     // how many files lie above it

	form *schema.Form // of a probe, which has an origin of its own
}

type entry struct{ key, value *node }

type kind uint8

const (
	empty kind = iota
	scalar
	sequence
	mapping
	broken // already reported
	probe  // see probe.go
)

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

// isOff is saysOff for a key that may be turned off.
func (n *node) isOff() bool {
	if n.is(probe) {
		n.form.Scalars = append(n.form.Scalars, schema.Enum("none"), schema.Boolean(false, offWords))
	}
	return n.saysOff()
}

// saysOff reports whether n is "none", or a switch that is off.
func (n *node) saysOff() bool {
	if !n.is(scalar) {
		return false
	}
	return n.text == "none" || slices.Contains(offWords, strings.ToLower(n.text))
}

// fail reports an error at n's line, under the name of its key.
func (n *node) fail(format string, args ...any) {
	if n.kind == broken || n.kind == probe {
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
	case n.kind == probe:
		return []*node{n.probeBelow(&n.form.Item)}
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
	case n.kind == probe:
		n.form.Scalars = append(n.form.Scalars, scalarsOf(from)...)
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

// quote shows the operator's text in a message, escaped and cut to fit a line.
func quote(text string) string {
	const maxShown = 80
	if len(text) > maxShown {
		return strconv.Quote(strings.ToValidUTF8(text[:maxShown], "")) + "..."
	}
	return strconv.Quote(text)
}
