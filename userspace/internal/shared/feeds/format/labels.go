package format

import (
	"fmt"
	"regexp"
	"slices"
)

var (
	countryTitle = regexp.MustCompile(`^(cc|iso|alpha2(code)?|country(iso)?(code|short)?)$`)
	countryCode  = regexp.MustCompile(`^[A-Za-z]{2}$`)
	// Some of these are countries' codes too, so only a whole column tells.
	continents = []string{"AF", "AN", "AS", "EU", "NA", "OC", "SA", "ZZ"}
)

// A label is a column by which rows are chosen.
type label struct {
	column int
	*filter
}

// findLabels returns the column of each filter that is in use.
func (t *table) findLabels(f filters) (labels []label, _ error) {
	for _, filter := range []*filter{f.countries, f.services, f.regions} {
		if len(filter.wanted) == 0 {
			continue
		}
		columns := t.columnsWhere(func(column int) bool { return t.heading(column) == filter.kind })
		if filter == f.countries {
			columns = t.countryColumns()
		}
		if len(columns) != 1 {
			return nil, fmt.Errorf("no one column gives each row's %[1]s; title it %[1]q, or do not choose by it", filter.kind)
		}
		labels = append(labels, label{columns[0], filter})
	}
	return labels, nil
}

// countryColumns finds the columns of two-letter codes, and narrows them down if there are several.
func (t *table) countryColumns() []int {
	rowsWhere := func(column int, holds func(string) bool) int {
		return count(t.rows, func(row record) bool { return !row.comment && holds(row.cell(column)) })
	}
	columns := t.columnsWhere(func(column int) bool {
		return 2*rowsWhere(column, countryCode.MatchString) > rowsWhere(column, func(cell string) bool { return len(cell) > 1 })
	})
	for _, unlikely := range []func(int) bool{
		func(column int) bool { return !countryTitle.MatchString(t.heading(column)) },
		func(column int) bool {
			return rowsWhere(column, func(cell string) bool { return len(cell) == 2 && !slices.Contains(continents, cell) }) == 0
		},
	} {
		if likely := slices.DeleteFunc(slices.Clone(columns), unlikely); len(likely) > 0 {
			columns = likely
		}
	}
	return columns
}

func (t *table) columnsWhere(holds func(column int) bool) (columns []int) {
	for column := range min(t.width(), maxColumns) {
		if holds(column) {
			columns = append(columns, column)
		}
	}
	return columns
}
