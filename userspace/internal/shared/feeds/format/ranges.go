package format

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxRangeColumns is how many of a table's columns are searched for the two halves of a range.
const maxRangeColumns = 32

// extents are the formats that name how a table spells its ranges.
var extents = map[string]extent{"start-end": byEnd, "start-count": byCount, "start-length": byLength}

// These match titles as table.heading spells them.
var (
	startTitle  = regexp.MustCompile(`^((ip|ipv[46]|range|net|network)*(start|first|begin|low|min)(ip|addr|address|range|num|int)*|ipfrom)$`)
	endTitle    = regexp.MustCompile(`^((ip|ipv[46]|range|net|network)*(end|last|stop|high|max)(ip|addr|address|range|num|int)*|ipto)$`)
	lengthTitle = regexp.MustCompile(`^((prefix|cidr|(sub)?(net)?mask)(len|length|bits|size)?|plen|bits|netblock|wildcard(mask)?)$`)
	countTitle  = regexp.MustCompile(`^((num|number|total)(of)?(ips|addresses|addrs|hosts)|(ip|address|host)count|addresses)$`)
	// A size counts addresses beside a start, but beside an address it may count anything.
	sizeTitle = regexp.MustCompile(`^(count|size|hosts|num|number)$`)
	// These titles say that a column is no part of a range.
	partyTitle  = regexp.MustCompile(`src|source|dst|dest|client|server|local|remote|attacker|victim|target|gateway|nexthop`)
	figureTitle = regexp.MustCompile(`port|score|^(origin|src|source|dst|peer)?asn(o|um|umber)?$|^id$|hits|attacks|confidence|time|date|seen|bytes|packets|year`)
)

// A layout says where a table's rows have their addresses.
type layout struct {
	column int
	end    int    // the column that tells where a range ends, if extent is set
	extent extent // nil: the column stands alone
}

// heading returns a column's title in lower case, with only its letters and digits.
func (t *table) heading(column int) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(t.title.cell(column)))
}

// namesParty reports whether the titles say that two columns are different hosts, which
// client_start and client_end do not.
func (t *table) namesParty(column, other int) bool {
	first, second := t.heading(column), t.heading(other)
	party := partyTitle.FindString(first + " " + second)
	bounds := startTitle.MatchString(strings.Replace(first, party, "", 1)) && endTitle.MatchString(strings.Replace(second, party, "", 1))
	return party != "" && !bounds
}

// A pair is the cells of two columns in one row.
type pair struct{ start, cell string }

type pairs []pair

// pairsOf returns the rows that have one address in a column, and something in another.
func (t *table) pairsOf(column, other int) (found pairs) {
	for _, row := range t.rows {
		if row.comment || column == other || row.cell(other) == "" {
			continue
		}
		if _, ok := parseBound(row.cell(column)); ok {
			found = append(found, pair{row.cell(column), row.cell(other)})
		}
	}
	return found
}

func (all pairs) count(holds func(start, cell string) bool) int {
	return count(all, func(p pair) bool { return holds(p.start, p.cell) })
}

func (all pairs) mostly(holds func(start, cell string) bool) bool {
	return 2*all.count(holds) > len(all)
}

func (e extent) fits(start, cell string) bool {
	_, err := e(start, cell)
	return err == nil
}

func isAlone(start, end string) bool { return start == end && isAddress(start) }

// extentOf returns how two columns make a range, if their titles or their cells leave no doubt.
func (t *table) extentOf(column, other int) extent {
	all, first, second := t.pairsOf(column, other), t.heading(column), t.heading(other)
	bounds := startTitle.MatchString(first) && endTitle.MatchString(second)
	switch dotted := all.mostly(func(start, _ string) bool { return isAddress(start) }); {
	case bounds && (len(all) == 0 || all.mostly(func(_, end string) bool { return isAddress(end) })):
		return byEnd
	case all.mostly(isMask), lengthTitle.MatchString(second) && (t.firstCell(other) == "" || all.mostly(extent(byLength).fits)):
		return byLength
	case 2*all.count(isBlock) > len(all)-all.count(isAlone) && !t.namesParty(column, other):
		return byEnd
	case dotted && (countTitle.MatchString(second) || startTitle.MatchString(first) && sizeTitle.MatchString(second)) && all.mostly(extent(byCount).fits):
		return byCount
	}
	return nil
}

// mayEnd reports whether the addresses of a column may as well be the ends of ranges as other hosts.
func (t *table) mayEnd(column, other int) bool {
	all := t.pairsOf(column, other)
	var spans []span
	near := 0
	for _, p := range all {
		if s, err := byEnd(p.start, p.cell); err == nil && (isAddress(p.cell) || isBlock(p.start, p.cell)) {
			if spans = append(spans, s); isNear(p.start, p.cell) {
				near++
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.first.Compare(b.first) })
	apart := true
	for i := 1; i < len(spans); i++ {
		apart = apart && (spans[i-1].last.Less(spans[i].first) || spans[i-1] == spans[i])
	}
	return 2*len(spans) > len(all) && (apart || 2*near > len(all)) && all.count(isAlone) < len(spans) && !t.namesParty(column, other)
}

// maySize reports whether the numbers of a column may as well be the sizes of networks as scores.
func (t *table) maySize(column, other int) bool {
	all, title := t.pairsOf(column, other), t.heading(other)
	if figureTitle.MatchString(title) {
		return false
	}
	if startTitle.MatchString(t.heading(column)) && all.mostly(extent(byCount).fits) {
		return true
	}
	// A single host has one of these sizes, and so says nothing either way.
	lengths := all.count(func(_, cell string) bool { return cell == "32" || cell == "128" })
	counts := all.count(func(_, cell string) bool { return cell == "1" })
	fitting := all.count(sizeFits)
	return 2*all.count(sizeMayFit) > len(all)-lengths || fitting > 0 && fitting == len(all)-counts
}

// unlessHosts refuses a layout whose addresses mostly start no network. An inventory gives each
// host its subnet's mask, and to read those as ranges would let its neighbours onto an allow list.
func (t *table) unlessHosts(l layout) (layout, error) {
	ranges, hosts := 0, 0
	for _, p := range t.pairsOf(l.column, l.end) {
		if s, err := l.extent(p.start, p.cell); err == nil && s.first != s.last {
			start, _ := parseBound(p.start)
			if ranges++; trailingZeros(start) < min(highestDifference(s.first, s.last)+1, 8) {
				hosts++
			}
		}
	}
	if 2*hosts > ranges && !startTitle.MatchString(t.heading(l.column)) {
		return layout{}, fmt.Errorf("column %s may hold single hosts, or the ranges whose sizes are in column %s; %s",
			t.name(l.column), t.name(l.end), "set `format:` or --format to column for the hosts, or else to start-length or start-count")
	}
	return l, nil
}

// findLayout takes a range wherever the table clearly has one, and refuses one that may.
func (t *table) findLayout(options Options) (layout, error) {
	column, err := t.choose(options.Column)
	if options.Format == "column" || err != nil && options.Column != "" {
		return layout{column: column}, err
	}
	if addresses := t.addressColumns(); err != nil && len(addresses) > 0 {
		column = addresses[0]
	}
	if extent := extents[options.Format]; extent != nil {
		return t.namedLayout(column, extent, options.Format)
	}
	width := min(t.width(), maxRangeColumns)
	for other := range width {
		if extent := t.extentOf(column, other); extent != nil {
			return t.unlessHosts(layout{column, other, extent})
		}
		if extent := t.extentOf(other, column); extent != nil && isAddress(t.firstCell(other)) {
			return t.unlessHosts(layout{other, column, extent})
		}
	}
	if err != nil {
		return layout{}, err
	}
	for other := range width {
		if other > column && t.mayEnd(column, other) && t.extentOf(other-1, other) == nil && t.extentOf(other, other+1) == nil {
			return layout{}, fmt.Errorf("columns %s and %s may be the ends of ranges; set `format:` or --format to start-end if they are, or else to column",
				t.name(column), t.name(other))
		}
		if t.maySize(column, other) {
			return layout{}, fmt.Errorf("the numbers in column %s may be the sizes of ranges; %s", t.name(other), sizeAdvice)
		}
	}
	return layout{column: column}, nil
}

const sizeAdvice = "set `format:` or --format to start-count or start-length if they are, or else to column"

// namedLayout looks to the right of the start first, where the rest of a range usually is.
func (t *table) namedLayout(column int, extent extent, format string) (layout, error) {
	for i := range maxRangeColumns {
		if other := (column + 1 + i) % maxRangeColumns; t.pairsOf(column, other).mostly(extent.fits) {
			return layout{column, other, extent}, nil
		}
	}
	return layout{}, fmt.Errorf("no two columns make ranges of the format %s; check the format and the column", format)
}

func (t *table) name(column int) string {
	return quote(cmp.Or(t.title.cell(column), strconv.Itoa(column+1)))
}

// firstCell returns a column's first cell that is filled.
func (t *table) firstCell(column int) string {
	for _, row := range t.rows {
		if !row.comment && row.cell(column) != "" {
			return row.cell(column)
		}
	}
	return ""
}

// A watch says which spellings of a range may still turn up in a list of single addresses.
type watch struct {
	masks, ends, sizes bool
	nearEnds           bool // also those of no whole network, since the cell has held nothing else
}

// check refuses the list if an address and the cell after it turn out to be a range.
func (w watch) check(line int, start, cell string) error {
	if !startsWithDigit(strings.TrimPrefix(cell, "/")) && !strings.Contains(cell, ":") || cell == "255.255.255.255" || !isAddress(start) {
		return nil
	}
	if w.masks && isMask(start, cell) || w.sizes && sizeFits(start, cell) ||
		isAddress(cell) && (w.ends && isBlock(start, cell) || w.nearEnds && cell != start && isNear(start, cell)) {
		return fmt.Errorf("line %d seems to hold a range (%s), unlike most rows; write it as a CIDR, or set `format:` or --format to start-end, start-count, start-length or column",
			line, quote(start+" "+cell))
	}
	return nil
}

// watchBeside returns what the sample has not ruled out for the cell after a column.
func (t *table) watchBeside(column int) watch {
	beside, title := t.pairsOf(column, column+1), t.heading(column+1)
	if partyTitle.MatchString(title) || figureTitle.MatchString(title) {
		return watch{}
	}
	return watch{
		masks:    true,
		nearEnds: len(beside) == 0,
		ends:     !beside.mostly(func(_, cell string) bool { return isAddress(cell) }),
		sizes:    !beside.mostly(func(_, cell string) bool { return startsWithDigit(cell) }),
	}
}
