package config

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
)

const (
	maxIncludeDepth = 8
	// maxIncluded bounds all that is spliced in. A file counts each time, as its
	// text or its expanded size, whichever is larger, and includeOverhead.
	maxIncluded     = 32 << 20
	includeOverhead = 256
)

// isInclude reports whether the list item n stands for the items of other files.
func (n *node) isInclude() bool {
	return n.is(mapping) && n.section().peek("include") != nil
}

// splice replaces each include among items with what its files hold. One that
// fails leaves a broken item, so that the list does not also seem empty.
func splice(items []*node) []*node {
	if !slices.ContainsFunc(items, (*node).isInclude) {
		return items
	}
	var spliced []*node
	for _, item := range items {
		if !item.isInclude() {
			spliced = append(spliced, item)
			continue
		}
		errorsBefore := len(item.decoder.errors)
		spliced = append(spliced, item.includedItems()...)
		if len(item.decoder.errors) > errorsBefore {
			spliced = append(spliced, &node{origin: item.origin, position: item.position, kind: broken})
		}
	}
	return spliced
}

func (n *node) includedItems() []*node {
	if len(n.entries) > 1 {
		n.fail(`"include" stands for whole items, so no other key can be beside it`)
		return nil
	}
	var items []*node
	for _, name := range n.entries[0].value.filledList() {
		pattern, ok := parse(name, parseFilePath)
		if !ok || !name.spend(includeOverhead) {
			continue
		}
		paths, err := glob(n.decoder.files, name.dir, pattern)
		if err != nil {
			name.fail("%v", err)
		}
		for _, path := range paths {
			items = append(items, name.include(path, hasWildcard(pattern), n.key).list()...)
		}
	}
	return items
}

// include returns the document of a file that n names, or nil.
func (n *node) include(path string, matched bool, key string) *node {
	if !n.spend(includeOverhead) {
		return nil
	}
	text, err := n.decoder.files.read(path)
	file := &origin{decoder: n.decoder, dir: filepath.Dir(path), content: text, includer: n.origin, nesting: n.nesting + 1}
	switch {
	case matched && errors.Is(err, syscall.EISDIR):
	case strings.ContainsFunc(path, isUnprintable):
		n.fail("the name %s is not printable text; rename the file", quote(path))
	case err != nil:
		n.fail("cannot read %s: %v", path, err)
	case file.includesItself():
		n.fail("%s includes itself, directly or through other files", path)
	case file.nesting > maxIncludeDepth:
		n.fail("files include one another more than %d deep", maxIncludeDepth)
	case n.spend(len(text)):
		if root := file.readYAML(path, key); root != nil && n.spend(max(0, root.size-len(text))) {
			return root
		}
	}
	return nil
}

// includesItself goes by directory and content, which are all that a file's
// meaning depends on, and so sees through other spellings of its name.
func (o *origin) includesItself() bool {
	for above := o.includer; above != nil; above = above.includer {
		if above.dir == o.dir && bytes.Equal(above.content, o.content) {
			return true
		}
	}
	return false
}

// spend counts size towards maxIncluded. It reports only the first excess.
func (n *node) spend(size int) bool {
	d := n.decoder
	if d.included > maxIncluded {
		return false
	}
	if d.included += size; d.included > maxIncluded {
		n.fail("the included files add up to more than %s", humanize.IBytes(maxIncluded))
	}
	return d.included <= maxIncluded
}
