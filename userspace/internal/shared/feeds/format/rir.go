package format

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The fields of a row of the regional registries' statistics:
// registry|cc|type|start|value|date|status, and perhaps more.
const (
	rirCountry = 1 + iota
	rirType
	rirStart
	rirValue
	_
	rirStatus
)

var (
	// Spreadsheets save the bars as other separators, and add quotes.
	rirRow = regexp.MustCompile(strings.ReplaceAll(
		`^"?(\d[\d.]*~(afrinic|apnic|arin|iana|lacnic|nro|ripencc)~|\w+~(\w\w|\*)?~(ipv4|ipv6|asn)~[\w.:*]+~\d)`, "~", `[" ]*[|,;\t][" ]*`))
	// undelegated are the statuses of ranges that nobody holds.
	undelegated = []string{"available", "reserved", "ianapool", "ietf"}

	errNoDelegation = errors.New("is not of the form registry|country|type|start|value")
)

func readRIR(p *parser) error {
	if column := p.options.Column; column != "" && column != strconv.Itoa(rirStart+1) {
		return fmt.Errorf("a registry's addresses are in column %d; leave the column out", rirStart+1)
	}
	var promised, summed, records int
	for line := range p.lines.all {
		row, separator := record{line: line.number}, "|"
		if i := strings.IndexAny(line.text, "|,;\t"); i >= 0 {
			separator = line.text[i : i+1]
		}
		switch row.cells, _ = splitCells(line.text, separator); {
		case strings.HasPrefix(row.cells[0], "#"), strings.Trim(line.text, `|,;"`) == "":
		case startsWithDigit(row.cells[0]) && len(row.cells) > 3: // version|registry|serial|records|...
			more, _ := strconv.Atoi(row.cells[3])
			promised += more // several registries' files may be joined
		case row.cell(rirCountry) == "*":
			more, _ := strconv.Atoi(row.cell(rirValue))
			summed += more
		default:
			records++
			if err := p.delegation(row, line.text); err != nil {
				return err
			}
		}
	}
	if records < promised && (summed == promised || records == 0) {
		return cutShort(fmt.Sprintf("its header counts %d records, and it has %d", promised, records))
	}
	return nil
}

func (p *parser) delegation(row record, text string) error {
	kind, extent := row.cell(rirType), byCount
	switch {
	case kind == "asn":
		return nil
	case kind != "ipv4" && kind != "ipv6", !isAddress(row.cell(rirStart)), kind == "ipv6" != strings.Contains(row.cell(rirStart), ":"):
		return p.reject(row.line, text, errNoDelegation)
	case slices.Contains(undelegated, strings.ToLower(row.cell(rirStatus))), !p.countries.admits(row.cell(rirCountry)):
		return nil
	case kind == "ipv6":
		extent = byLength
	}
	addresses, err := extent(row.cell(rirStart), row.cell(rirValue))
	if err != nil {
		return p.reject(row.line, text, err)
	}
	return p.accept(row.line, addresses)
}
