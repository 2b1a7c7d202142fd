package outline

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

const (
	width = 120
	// minShared is the length from which an alias reads better than the value.
	minShared = 48
)

// A Document is written YAML.
type Document struct {
	Text []byte
	// owners has an item for each line. The lines of an anchored block share one, which its aliases add to.
	owners []*[]any
}

// Owners returns the Owner of the nearest Map around a line, and of each that has an alias of the line.
func (d *Document) Owners(line int) []any {
	if line < 1 || line > len(d.owners) {
		return nil
	}
	return *d.owners[line-1]
}

// A block is a value of a shared key.
type block struct {
	uses   int
	anchor string
	owners *[]any
}

type writer struct {
	Document
	Style
	text     bytes.Buffer
	blocks   map[string]*block
	anchors  map[string]int
	anchored bool // an anchored block is being written
}

// A Style says how to write.
type Style struct {
	// Shared are the keys whose values get anchors where they repeat.
	Shared []string
	// Terse saves space: it has no comments but the heading, less indentation, and more and shorter anchors.
	Terse bool
}

// Write returns the lines of heading as comments, and then root.
func (s Style) Write(heading []string, root *Map) *Document {
	w := writer{Style: s, blocks: map[string]*block{}, anchors: map[string]int{}}
	nobody := new([]any)
	for _, line := range heading {
		w.line("", line, nobody)
	}
	w.count(root)
	for _, entry := range root.Entries {
		w.line("", "", nobody)
		w.entry(entry, "", "", "", nobody)
	}
	w.Text = w.text.Bytes()
	return &w.Document
}

// count finds the blocks that repeat. It also replaces each Mapper by its Map, so that none is asked twice.
func (w *writer) count(value any) any {
	switch value := resolve(value).(type) {
	case List:
		list := make(List, len(value))
		for i, item := range value {
			list[i] = w.count(item)
		}
		return list
	case *Map:
		for i, entry := range value.Entries {
			switch b := w.blockOf(entry); {
			case b != nil:
				b.uses++
			case entry.Key == "routes" || entry.Key == "listeners":
				value.Entries[i].Value = w.count(entry.Value)
			default:
				w.count(entry.Value)
			}
		}
		return value
	default:
		return value
	}
}

func (w *writer) blockOf(entry Entry) *block {
	if !slices.Contains(w.Shared, entry.Key) {
		return nil
	}
	text := Flow(entry.Value)
	if len(text) < minShared && !w.Terse {
		return nil
	}
	if w.blocks[text] == nil {
		w.blocks[text] = new(block)
	}
	return w.blocks[text]
}

func (w *writer) line(text, comment string, owners *[]any) {
	w.text.WriteString(text)
	if comment != "" && (text == "" || !w.Terse) {
		if text != "" {
			w.text.WriteString("  ")
		}
		w.text.WriteString("# " + strings.Map(printable, comment))
	}
	w.text.WriteByte('\n')
	w.owners = append(w.owners, owners)
}

func printable(r rune) rune {
	if isUnprintable(r) {
		return '?'
	}
	return r
}

// entry starts its first line with lead, and its others with more than indent.
func (w *writer) entry(entry Entry, lead, indent, comment string, owners *[]any) {
	head := lead + quote(entry.Key) + ":"
	if b := w.blockOf(entry); b != nil && b.uses > 1 && !w.anchored {
		if b.anchor != "" {
			*b.owners = append(*b.owners, *owners...)
			w.line(head+" *"+b.anchor, comment, owners)
			return
		}
		b.anchor, b.owners = w.newAnchor(entry.Key), new(slices.Clone(*owners))
		head, owners = head+" &"+b.anchor, b.owners
		w.anchored = true
		defer func() { w.anchored = false }()
	}
	value := resolve(entry.Value)
	if m, isMap := value.(*Map); isMap {
		comment, owners = strings.TrimSpace(comment+" "+m.Comment), w.ownersOf(m, owners)
	}
	if text, fits := oneLine(value, len(head)); fits {
		w.line(head+" "+text, comment, owners)
		return
	}
	w.line(head, comment, owners)
	if _, isList := value.(List); !isList || !w.Terse {
		indent += "  "
	}
	switch value := value.(type) {
	case *Map:
		for _, entry := range value.Entries {
			w.entry(entry, indent, indent, "", owners)
		}
	case List:
		for _, item := range value {
			w.item(resolve(item), indent, owners)
		}
	}
}

func (w *writer) newAnchor(key string) string {
	stem := key + "_"
	if w.Terse {
		stem = key[:1]
	}
	w.anchors[stem]++
	return stem + strconv.Itoa(w.anchors[stem])
}

func (w *writer) item(item any, indent string, owners *[]any) {
	m, isMap := item.(*Map)
	if !isMap {
		w.line(indent+"- "+Flow(item), "", owners)
		return
	}
	owners = w.ownersOf(m, owners)
	if m.Owner == nil || len(m.Entries) == 0 {
		if text, fits := oneLine(m, len(indent)); fits {
			w.line(indent+"- "+text, m.Comment, owners)
			return
		}
	}
	lead, comment := indent+"- ", m.Comment
	for _, entry := range m.Entries {
		w.entry(entry, lead, indent+"  ", comment, owners)
		lead, comment = indent+"  ", ""
	}
}

func (w *writer) ownersOf(m *Map, around *[]any) *[]any {
	if m.Owner == nil || w.anchored {
		return around
	}
	return &[]any{m.Owner}
}

// oneLine refuses a value that is too long, or that holds a Map with a comment or an owner.
func oneLine(value any, used int) (text string, fits bool) {
	_, isMap := value.(*Map)
	_, isList := value.(List)
	if holdsRemarks(value) {
		return "", false
	}
	text = Flow(value)
	return text, used+len(text) < width || len(text) == 2 || !isMap && !isList
}

func holdsRemarks(value any) bool {
	remarked := func(value any) bool {
		value = resolve(value)
		m, isMap := value.(*Map)
		return isMap && (m.Comment != "" || m.Owner != nil) || holdsRemarks(value)
	}
	switch value := value.(type) {
	case List:
		return slices.ContainsFunc(value, remarked)
	case *Map:
		return slices.ContainsFunc(value.Entries, func(entry Entry) bool { return remarked(entry.Value) })
	}
	return false
}
