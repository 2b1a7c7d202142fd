package format

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

var errEmptyCell = errors.New("has nothing in the column of addresses")

// tableReader reads CSV, and any other rows of cells.
type tableReader struct {
	*parser
	layout
	title  record
	labels []label
	watch  watch
}

func readTable(p *parser) error {
	sample := p.sample()
	if p.options.Format == "csv" && slices.ContainsFunc(sample, func(l line) bool { return rirRow.MatchString(l.text) }) {
		return errors.New("these are a registry's statistics, whose rows hold ranges; set the format to rir")
	}
	separator, _, _ := findSeparator(sample, 0)
	return p.table(separator)
}

func (p *parser) table(separator string) error {
	records := records{lines: p.lines, separator: separator}
	sample := records.sample()
	if isRowless(sample) {
		p.filters = newFilters(Options{}) // there is nothing to choose from today
		return nil
	}
	table := splitTable(sample)
	r := tableReader{parser: p}
	var err error
	if r.layout, err = table.findLayout(p.options); err != nil {
		return err
	}
	if r.labels, err = table.findLabels(p.filters); err != nil {
		return err
	}
	r.title = table.title
	if r.extent == nil && p.options.Format != "column" {
		r.watch = table.watchBeside(r.column)
	}
	for _, row := range table.rows {
		if err := r.row(row); err != nil {
			return err
		}
	}
	for row := range records.all {
		if err := r.row(row); err != nil {
			return err
		}
	}
	return nil
}

// isRowless reports whether a table has nothing but comments, or ends with its title.
func isRowless(sample []record) bool {
	rows := slices.DeleteFunc(slices.Clone(sample), func(row record) bool { return row.comment })
	return len(rows) == 0 || len(rows) < sampleRows && isTitleAlone(rows[len(rows)-1].cells) && !slices.ContainsFunc(rows, record.holdsAddress)
}

func (r *tableReader) row(row record) error {
	cell := row.cell(r.column)
	if row.comment || cell != "" && cell == r.title.cell(r.column) { // repeated where files were joined
		return nil
	}
	if count(r.labels, func(l label) bool { return l.admits(row.cell(l.column)) }) < len(r.labels) {
		return nil
	}
	switch {
	case cell == "":
		return r.reject(row.line, strings.Join(row.cells, ","), errEmptyCell)
	case r.extent != nil && row.cell(r.end) != "" && !strings.ContainsAny(cell, "/-*"):
		addresses, err := r.extent(cell, row.cell(r.end))
		if err != nil {
			return r.reject(row.line, cell+" "+row.cell(r.end), err)
		}
		return r.accept(row.line, addresses)
	}
	return cmp.Or(r.watch.check(row.line, cell, row.cell(r.column+1)), r.checkEnd(row.line, cell), r.entry(row.line, cell))
}

// tableOfWords sees the start of a plain list as a table.
func tableOfWords(sample []line) table {
	var rows []record
	for _, line := range sample {
		if words := splitWords(line.text); len(words) > 0 {
			rows = append(rows, record{line: line.number, cells: words})
		}
	}
	return splitTable(rows)
}

// spellsRanges reports whether the first two words of the rows clearly make ranges.
func spellsRanges(sample []line) bool {
	t := tableOfWords(sample)
	return t.extentOf(0, 1) != nil
}
