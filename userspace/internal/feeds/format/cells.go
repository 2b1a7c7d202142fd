package format

import (
	"regexp"
	"slices"
	"strings"
)

// maxCellLines is how many further lines a row's quoted cells may run over.
const maxCellLines = 32

// separatorHint is the line by which spreadsheets name their separator.
var separatorHint = regexp.MustCompile(`^"?(?i:sep)=([,;|\t]?)"?[,;]*$`)

// record is a row of a table.
type record struct {
	line    int
	cells   []string
	comment bool
}

// cell returns the text of a column, which a short row lacks.
func (r record) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

// takeRecord reads a row that is not empty. encoding/csv will not do: there, one
// stray quote takes the rest of the file with it, and here it must cost one row at most.
func takeRecord(lines *lines, separator string) (record, bool) {
	for line := range lines.all {
		text, comment := strings.CutPrefix(line.text, "#")
		cells, open := splitCells(text, separator)
		for more := 0; open && !comment && more < maxCellLines && len(text) < bufferBytes; more++ {
			next, ok := lines.peek(more)
			if !ok || !continuesCell(next.text, separator) {
				break
			}
			text += "\n" + next.text
			if joined, stillOpen := splitCells(text, separator); !stillOpen {
				cells, open, lines.ahead = joined, false, lines.ahead[more+1:]
			}
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) && !separatorHint.MatchString(line.text) {
			return record{line.number, cells, comment}, true
		}
	}
	return record{}, false
}

// continuesCell reports whether a line can be the inside or the end of a quoted cell.
func continuesCell(text, separator string) bool {
	_, rest, closed := cutQuoted(text)
	rest = strings.TrimLeft(rest, " ")
	return !closed || rest == "" || strings.HasPrefix(rest, separator)
}

// splitCells also reports whether a quote was left open. Such a quote is read as text.
func splitCells(text, separator string) (cells []string, open bool) {
	cells = make([]string, 0, strings.Count(text, separator)+1)
	for more := true; more; {
		var quoted, cell string
		if inside, ok := strings.CutPrefix(strings.TrimLeft(text, " "), `"`); ok && !open {
			if content, rest, closed := cutQuoted(inside); closed {
				quoted, text = content, rest
			} else {
				open = true
			}
		}
		cell, text, more = strings.Cut(text, separator)
		cell, _, _ = strings.Cut(cell, " #")
		cells = append(cells, strings.Trim(trim(quoted+cell), "'"))
	}
	return cells, open
}

// cutQuoted splits text at its first quote that is not doubled.
func cutQuoted(text string) (content, rest string, closed bool) {
	for i := 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], `""`) {
			i++
		} else if text[i] == '"' {
			return strings.ReplaceAll(text[:i], `""`, `"`), text[i+1:], true
		}
	}
	return "", "", false
}
