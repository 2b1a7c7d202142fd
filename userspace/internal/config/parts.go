package config

import (
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// The YAML library takes a hundred times a file's size, all at once. So a long list is parsed in parts:
// each is a run of whole items, which a marker replaces in the rest of the file.

const (
	partLines = 1000
	// marker is a private character. The number of a part follows it.
	marker = "\uE000"
)

// A part is lines[first:end], whose items have their dashes behind indent spaces.
type part struct{ first, end, indent int }

// readInParts returns nil if the file has no long list, or if anything is amiss. The caller then reads
// it whole, so the lines' looks decide only the cost, and errors are always the whole file's.
func (s source) readInParts(key string, maxLines int) *node {
	if s.parts = findParts(s.lines, maxLines); len(s.parts) == 0 {
		return nil
	}
	s.anchors = map[string]*node{}
	var outline strings.Builder
	next := 0
	for i, p := range s.parts {
		for _, line := range s.lines[next:p.first] {
			outline.WriteString(line + "\n")
		}
		outline.WriteString(p.markerItem(i) + strings.Repeat("\n", p.end-p.first)) // so that lines keep their numbers
		next = p.end
	}
	outline.WriteString(strings.Join(s.lines[next:], "\n"))

	var root *node
	errorsBefore := len(s.decoder.errors)
	if body := s.parseDocument(outline.String()); body != nil {
		root = s.convert(body, key)
	}
	if len(s.decoder.errors) > errorsBefore || s.partsRead < len(s.parts) || s.tooBig {
		s.decoder.errors = s.decoder.errors[:errorsBefore]
		return nil
	}
	return root
}

func (p part) markerItem(number int) string {
	return strings.Repeat(" ", p.indent) + "- " + marker + strconv.Itoa(number)
}

// findParts returns runs of items that have from half of maxLines to all of them.
func findParts(lines []string, maxLines int) (parts []part) {
	for _, line := range lines {
		if strings.Contains(line, marker) {
			return nil
		}
	}
	for i := 0; i < len(lines); {
		p := partAt(lines, i, maxLines)
		if p.end-p.first >= maxLines/2 {
			parts = append(parts, p)
		}
		i = max(p.end, i+1)
	}
	return parts
}

// partAt is empty unless an item starts at that line, and ends within maxLines and before the file does.
func partAt(lines []string, first, maxLines int) part {
	indent, text := splitIndent(lines[first])
	p := part{first, first, indent}
	if !strings.HasPrefix(text, "- ") {
		return p
	}
	for i := first + 1; i < min(len(lines), first+maxLines+1); i++ {
		indent, text := splitIndent(lines[i])
		if text == "" || text[0] == '#' || indent > p.indent {
			continue
		}
		if indent < p.indent || !strings.HasPrefix(text, "- ") {
			break // the last item stays with what follows it
		}
		p.end = i
	}
	return p
}

func splitIndent(line string) (indent int, text string) {
	text = strings.TrimLeft(line, " ")
	return len(line) - len(text), text
}

// convertPart adds to a list the items that item stands for, if it is the next marker.
func (s *source) convertPart(list *node, item ast.Node, key string) (isMarker bool) {
	if s.partsRead == len(s.parts) || !marks(item, s.partsRead) {
		return false
	}
	// With a marker at its end too, the last item ends as it does in the file.
	p := s.parts[s.partsRead]
	s.skipped = p.first
	defer func() { s.skipped = 0 }()
	parsed, ok := s.parseDocument(strings.Join(s.lines[p.first:p.end], "\n") + "\n" + p.markerItem(-1)).(*ast.SequenceNode)
	if !ok || len(parsed.Values) < 2 || !marks(parsed.Values[len(parsed.Values)-1], -1) {
		return false
	}
	s.partsRead++
	for _, item := range parsed.Values[:len(parsed.Values)-1] {
		list.items = append(list.items, s.adopt(list, s.convert(item, key)))
	}
	return true
}

func marks(item ast.Node, number int) bool {
	text, ok := item.(*ast.StringNode)
	return ok && text.Token.Type == token.StringType && text.Value == marker+strconv.Itoa(number)
}
