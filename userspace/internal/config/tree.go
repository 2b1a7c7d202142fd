package config

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml/ast"

	"github.com/cutwater/cutwater/userspace/internal/config/syntax"
)

const (
	// maxExpandedSize bounds a file with every alias written out, each value
	// counting as its text and valueOverhead.
	maxExpandedSize = 16 << 20
	valueOverhead   = 8
)

// convert turns the library's tree into nodes. An alias shares its anchor's
// children, so this takes linear time however far the file would expand.
func (s *source) convert(from ast.Node, key string) *node {
	n := &node{origin: s.origin, position: s.position(from.GetToken()), key: key, size: valueOverhead}
	if s.tooBig {
		n.kind = broken
		return n
	}
	switch from := from.(type) {
	case *ast.AnchorNode:
		name := from.Name.GetToken().Value
		delete(s.anchors, name) // so that it cannot hold itself
		n = s.convert(from.Value, key)
		anchored := *n
		s.anchors[name] = &anchored
	case *ast.AliasNode:
		s.resolveAlias(n, from.Value.GetToken().Value)
	case *ast.MappingNode:
		s.convertMapping(n, from.Values)
	case *ast.SequenceNode:
		n.kind = sequence
		for _, item := range from.Values {
			if from.IsFlowStyle || !s.convertPart(n, item, key) {
				n.items = append(n.items, s.adopt(n, s.convert(item, key)))
			}
		}
	case *ast.NullNode:
		n.kind = empty
	case *ast.LiteralNode:
		n.setText(from.Value.Value)
	case ast.ScalarNode:
		n.setText(from.GetToken().Value)
	default:
		n.fail("this kind of YAML (%s) is not supported", from.Type())
		n.kind = broken
	}
	return n
}

func (n *node) setText(text string) {
	n.kind, n.text = scalar, text
	n.size += len(text)
}

func (s *source) resolveAlias(n *node, name string) {
	anchored, found := s.anchors[name]
	switch {
	case found:
		key, position := n.key, n.position
		*n = *anchored
		n.key, n.position = key, position
		return
	case strings.HasPrefix(name, ".") || strings.HasPrefix(name, ":"):
		n.fail("put %s in quotes: a bare * starts a YAML alias", quote("*"+name))
	default:
		n.fail("no anchor %s is defined above this line", quote("&"+name))
	}
	n.kind = broken
}

// adopt counts child towards the bounds of parent, and returns it.
func (s *source) adopt(parent, child *node) *node {
	parent.size += child.size
	parent.depth = max(parent.depth, child.depth+1)
	if !s.tooBig && (parent.size > maxExpandedSize || parent.depth > syntax.MaxDepth) {
		s.tooBig = true
		s.decoder.fail(child.position, "with its aliases written out, the file is larger than %s or nested more than %d deep",
			humanize.IBytes(maxExpandedSize), syntax.MaxDepth)
	}
	return child
}

func (s *source) convertMapping(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mapping
	defined := map[string]Position{}
	var merged []entry
	mergeAt := 0
	for _, pair := range pairs {
		key := s.adopt(n, s.convert(pair.Key, ""))
		if key.kind != scalar {
			key.fail("a key must be plain text")
			continue
		}
		isMerge := pair.Key.Type() == ast.MergeKeyType
		value := s.adopt(n, s.convert(pair.Value, key.text))
		if value.kind != scalar {
			value.position = key.position // a block starts on the line below, but is known by its key
		}
		if first, found := defined[key.text]; found {
			key.fail("duplicate key %s; the first is on line %d", quote(key.text), first.Line)
			continue
		}
		defined[key.text] = key.position
		if isMerge && !s.tooBig {
			merged, mergeAt = entriesToMerge(value), len(n.entries)
		} else {
			n.entries = append(n.entries, entry{key, value})
		}
	}

	// The mapping's own keys beat merged ones, and an earlier merge beats a later one.
	entries := n.entries[:mergeAt:mergeAt]
	for _, entry := range merged {
		if _, found := defined[entry.key.text]; !found {
			defined[entry.key.text] = entry.key.position
			entries = append(entries, entry)
		}
	}
	n.entries = append(entries, n.entries[mergeAt:]...)
}

func entriesToMerge(value *node) []entry {
	var entries []entry
	for _, item := range value.filledList() {
		if item.kind != mapping {
			item.fail("only mappings can be merged")
		}
		entries = append(entries, item.entries...)
	}
	return entries
}
