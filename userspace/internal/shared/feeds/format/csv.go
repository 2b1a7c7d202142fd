package format

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxColumns = 1024 // those searched for addresses

// addressLike matches a cell that was meant as an address, even a mistyped one.
var addressLike = regexp.MustCompile(`^(\d+\.\d+\.\d+\.\S*|[0-9a-fA-F:]*::\S*)$`)

func isEntry(text string) bool {
	_, err := parseSpan(text)
	return err == nil
}

func (r record) holdsAddress() bool {
	return !r.comment && (isBlock(r.cell(0), r.cell(1)) ||
		slices.ContainsFunc(r.cells, func(cell string) bool { return isEntry(cell) || addressLike.MatchString(cell) }))
}

var separators = []string{",", ";", "\t", "|"}

// findSeparator returns what parts the sample's cells, and how many rows that gives. It also
// reports whether the sample is better read as a table than as the plain list of so many rows.
func findSeparator(sample []line, plainRows int) (best string, most int, isTable bool) {
	if len(sample) > 0 {
		if hint := separatorHint.FindStringSubmatch(sample[0].text); hint != nil {
			return cmp.Or(hint[1], "\t"), len(sample), true
		}
	}
	for _, separator := range separators {
		if rows, tabular := surveyTable(sample, separator); rows > most {
			best, most, isTable = separator, rows, rows > plainRows || 2*rows > plainRows && tabular
		}
	}
	if most > 0 {
		return best, most, isTable
	}
	// With no address to go by, the last row shows the separator.
	for _, line := range slices.Backward(sample) {
		if line.text[0] == '#' || line.text[0] == ';' || strings.Trim(line.text, `,|"`) == "" {
			continue
		}
		if first, _ := cutWord(line.text); isEntry(first) && first != line.text {
			return spaces, 0, false
		}
		for _, separator := range separators {
			if cells, _ := splitCells(line.text, separator); len(cells) > 1 {
				return separator, 0, plainRows == 0 && isTitleAlone(cells)
			}
		}
		if startsWithDigit(line.text) && strings.Contains(line.text, spaces) {
			return spaces, 0, false
		}
		break
	}
	return ",", 0, false
}

// columnTitle matches more than addressTitle, since other titles beside it show that it is one.
var columnTitle = regexp.MustCompile(`^(?i:\w+[_-](ip|addr|address)|ip[_-]\w+)$`)

// isTitleAlone tells the title of a table that has no rows today from a sentence with commas.
func isTitleAlone(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool { return addressTitle.MatchString(cell) || columnTitle.MatchString(cell) }) &&
		!slices.ContainsFunc(cells, func(cell string) bool { return startsWithDigit(cell) || strings.ContainsAny(cell, ".:!") })
}

// surveyTable counts the rows that have several cells and an address. They are
// tabular if a title or a second address shows that a semicolon starts no comment.
func surveyTable(sample []line, separator string) (rows int, tabular bool) {
	titled := false
	for _, line := range sample {
		cells, _ := splitCells(line.text, separator)
		addresses := count(cells, isEntry)
		if addresses == 0 && len(cells) > 1 && isBlock(cells[0], cells[1]) { // as integers
			addresses = 2
		}
		switch {
		case len(cells) < 2 || line.text[0] == '#':
		case addresses == 0:
			titled = titled || rows == 0 && looksLikeTitle(line.text, cells)
		case line.text[0] != ';' || titled:
			rows++
			tabular = tabular || addresses > 1
		}
	}
	return rows, tabular || titled
}

// looksLikeTitle tells a title from Spamhaus's comments, whose semicolons have a space.
func looksLikeTitle(text string, cells []string) bool {
	if strings.HasPrefix(text, "; ") || strings.Contains(text, " ; ") || slices.ContainsFunc(cells, startsWithDigit) {
		return false
	}
	return cells[0] != "" || slices.ContainsFunc(cells, addressTitle.MatchString)
}

// table is the start of a CSV file.
type table struct {
	sample []record
	title  record
	rows   []record // the end of sample
}

// splitTable finds the title, which may be written as a comment, and the rows
// below it. A banner is narrower than the rows, or holds no address.
func splitTable(sample []record) table {
	width := commonWidth(sample)
	start := max(slices.IndexFunc(sample, func(row record) bool { return len(row.cells) >= width && row.holdsAddress() }), 0)
	for start > 0 && sample[start-1].holdsAddress() {
		start--
	}
	t := table{sample: sample, rows: sample[start:]}
	for i, row := range sample[:start] {
		if len(row.cells) < width || slices.ContainsFunc(row.cells, startsWithDigit) {
			continue
		}
		if t.title, t.rows = row, sample[i+1:]; !row.comment && slices.ContainsFunc(row.cells, addressTitle.MatchString) {
			break
		}
	}
	return t
}

// commonWidth returns how many cells most rows with an address have.
func commonWidth(sample []record) (common int) {
	rows := map[int]int{}
	for _, row := range sample {
		if width := len(row.cells); row.holdsAddress() {
			if rows[width]++; rows[width] >= rows[common] {
				common = width
			}
		}
	}
	return common
}

// width returns how many cells the widest row has.
func (t *table) width() int {
	width := len(t.title.cells)
	for _, row := range t.rows {
		width = max(width, len(row.cells))
	}
	return width
}

// choose returns the index of the named column, or of the only one with addresses.
func (t *table) choose(name string) (int, error) {
	if name != "" {
		return t.named(name)
	}
	columns := t.addressColumns()
	if len(columns) == 0 {
		return 0, errors.New("no column holds addresses; check that the source is an address list")
	}
	if len(columns) > 1 {
		var names []string
		for _, column := range columns {
			names = append(names, cmp.Or(t.title.cell(column), strconv.Itoa(column+1)))
		}
		return 0, fmt.Errorf("several columns hold addresses (%s); name one with `column:` or --column, or set the format to start-end if they bound ranges", quoteAll(names))
	}
	return columns[0], nil
}

func (t *table) named(name string) (int, error) {
	same := func(cell string) bool { return strings.EqualFold(cell, trim(name)) }
	if number, err := strconv.Atoi(name); err == nil && number >= 1 {
		return number - 1, nil
	}
	above := t.sample[:len(t.sample)-len(t.rows)]
	if len(above) == 0 { // no row holds an address
		above = t.sample[:1]
	}
	for i, row := range slices.Backward(above) {
		if count(row.cells, same) > 1 {
			return 0, fmt.Errorf("several columns are titled %s; give the column's number", quote(name))
		}
		if column := slices.IndexFunc(row.cells, same); column >= 0 {
			t.title, t.rows = row, t.sample[i+1:]
			return column, nil
		}
	}
	if t.title.cells == nil {
		return 0, fmt.Errorf("there is no column %s, for the list has no title row; give the column's number", quote(name))
	}
	return 0, fmt.Errorf("there is no column %s, only %s", quote(name), quoteAll(t.title.cells))
}

// addressColumns passes over a column of notes with an odd address among them,
// unless there is no better.
func (t *table) addressColumns() []int {
	var some, mostly []int
	for column := range min(t.width(), maxColumns) {
		filled := count(t.rows, func(row record) bool { return !row.comment && row.cell(column) != "" })
		addresses := count(t.rows, func(row record) bool { return !row.comment && row.cell(column) != "" && isEntry(row.cell(column)) })
		if addresses > 0 {
			if some = append(some, column); 2*addresses >= filled {
				mostly = append(mostly, column)
			}
		}
	}
	if len(mostly) > 0 {
		return mostly
	}
	return some
}
