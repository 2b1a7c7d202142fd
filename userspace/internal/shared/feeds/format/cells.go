package format

import (
	"regexp"
	"slices"
	"strings"
)

// maxCellLines is how many further lines a row's quoted cells may run over.
const maxCellLines = 32

// spaces is the separator of a table whose cells are words.
const spaces = " "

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

// records reads the rows of a table. encoding/csv will not do: there, one stray
// quote takes the rest of the file with it, and here it must cost one row at most.
type records struct {
	lines     *lines
	separator string
	searched  int // the last line searched for a closing quote; each is searched once
}

// all takes the remaining rows that are not empty.
func (r *records) all(yield func(record) bool) {
	for line := range r.lines.all {
		text, comment := strings.CutPrefix(line.text, "#")
		cells, open := splitCells(text, r.separator)
		if open && !comment && line.number > r.searched {
			if joined, ok := r.join(text); ok {
				cells = joined
			}
		}
		filled := slices.ContainsFunc(cells, func(cell string) bool { return cell != "" })
		if filled && !separatorHint.MatchString(line.text) && !yield(record{line.number, cells, comment}) {
			return
		}
	}
}

// join takes the lines that complete a row with an open quote, if there are such.
func (r *records) join(text string) ([]string, bool) {
	for more := 0; more < maxCellLines && len(text) < bufferBytes; more++ {
		next, ok := r.lines.peek(more)
		if !ok || !continuesCell(next.text, r.separator) {
			break
		}
		text, r.searched = text+"\n"+next.text, next.number
		if cells, open := splitCells(text, r.separator); !open {
			r.lines.ahead = r.lines.ahead[more+1:]
			return cells, true
		}
	}
	return nil, false
}

// sample takes the first rows, and the comments among them.
func (r *records) sample() (sample []record) {
	rows, cells := 0, 0
	for row := range r.all {
		if sample, cells = append(sample, row), cells+len(row.cells); !row.comment {
			rows++
		}
		if rows == sampleRows || cells >= sampleBytes {
			break
		}
	}
	return sample
}

// continuesCell reports whether a line can be the inside or the end of a quoted cell.
func continuesCell(text, separator string) bool {
	_, rest, closed := cutQuoted(text)
	rest = strings.TrimLeft(rest, " ")
	return !closed || rest == "" || strings.HasPrefix(rest, separator)
}

// splitCells also reports whether a quote was left open. Such a quote is read as text.
func splitCells(text, separator string) (cells []string, open bool) {
	if separator == spaces {
		return splitWords(text), false
	}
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

// splitWords gives a line's words, and then as one cell each what follows a semicolon.
func splitWords(text string) (words []string) {
	text, _, _ = strings.Cut(text, "#")
	parts := strings.Split(text, ";")
	for word := range strings.FieldsSeq(trim(parts[0])) {
		if last := len(words) - 1; last >= 0 && continuesRange(words[last], word) {
			words[last] += word
		} else {
			words = append(words, strings.Trim(word, `"',`))
		}
	}
	if words == nil { // a comment
		return nil
	}
	for _, part := range parts[1:] {
		words = append(words, strings.Trim(trim(part), `"'`))
	}
	return words
}

// continuesRange reports whether two words meet at the dash of a range.
func continuesRange(before, word string) bool {
	start, dashed := strings.CutSuffix(before, "-")
	return dashed != strings.HasPrefix(word, "-") && isAddress(start)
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
