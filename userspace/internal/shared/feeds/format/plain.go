package format

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// addressTitle matches what people call a column of addresses.
var addressTitle = regexp.MustCompile(`^(?i:(ip(v[46])?[ _-]?)?(address(es)?|range|cidr|prefix|network|subnet)|ip(v[46]|s)?|start)$`)

// readPlain reads the formats whose rows start with their addresses.
func readPlain(p *parser) error {
	if p.options.Format != "ipsum" {
		t := tableOfWords(slices.DeleteFunc(p.sample(), needsNoSecondLook))
		for column := range min(t.width(), maxRangeColumns) {
			if t.extentOf(0, column) != nil && len(t.pairsOf(0, column)) > 0 {
				p.list.Format = "csv"
				return p.table(spaces)
			} else if t.maySize(0, column) {
				return errSizes
			}
		}
		if _, name := surveyPlain(p.sample()); name != "ipsum" {
			p.beside = t.watchBeside(0)
		}
	}
	for line := range p.lines.all {
		if err := p.plainLine(line); err != nil {
			return err
		}
	}
	return nil
}

var errSizes = errors.New("the numbers after the addresses may be the sizes of ranges; set `format:` or --format to start-count or start-length if they are, or else to ipsum")

// needsNoSecondLook reports whether a line will be read as a whole range, or reported as bad.
func needsNoSecondLook(l line) bool {
	_, format, err := parsePlain(plainRow(l.text))
	first, _ := cutWord(trim(l.text))
	return err != nil && isEntry(first) || format == "dshield" || format == "range"
}

func (p *parser) plainLine(line line) error {
	if addresses, err := parseSpan(line.text); err == nil { // most lines have nothing to strip
		return cmp.Or(p.checkEnd(line.number, line.text), p.accept(line.number, addresses))
	}
	row := plainRow(line.text)
	switch addresses, _, err := parsePlain(row); {
	case err == nil:
		return cmp.Or(p.checkAlone(line, addresses), p.accept(line.number, addresses))
	case row == "", len(p.list.Prefixes) == 0 && isTitle(row):
		return nil
	default:
		return p.reject(line.number, row, err)
	}
}

// checkAlone refuses a row whose score or comment is really the rest of a range.
func (p *parser) checkAlone(line line, addresses span) error {
	if p.beside == (watch{}) || addresses.first != addresses.last || trailingZeros(addresses.first) < 2 {
		return nil
	}
	if text, _, _ := strings.Cut(line.text, "#"); !strings.ContainsAny(trim(text), " \t;") {
		return nil
	}
	words := record{cells: splitWords(line.text)}
	return p.beside.check(line.number, words.cell(0), words.cell(1))
}

// plainRow strips a line of its comment, and of the quotes and empty cells that
// a spreadsheet adds.
func plainRow(text string) string {
	return strings.TrimFunc(uncomment(text), func(r rune) bool { return r == '"' || r == '\'' || r == ',' || isBlank(r) })
}

func isTitle(row string) bool {
	first, _, _ := strings.Cut(row, "\t")
	return addressTitle.MatchString(first) || strings.HasPrefix(row, "Start ")
}

// parsePlain also names the format, if the row has more to it than addresses.
func parsePlain(row string) (addresses span, format string, err error) {
	first, rest := cutWord(row)
	second, rest := cutWord(rest)
	switch {
	case second == "":
		addresses, err = parseSpan(first)
	case rest == "" && strings.Trim(second, "0123456789") == "":
		addresses, err = parseSpan(first)
		format = "ipsum"
	case rest == "" && isMask(first, second):
		addresses, err = byLength(first, second)
		format = "range"
	case rest == "" && isAddress(first) && isAddress(second) && isBlock(first, second):
		addresses, err = byEnd(first, second)
		format = "range"
	default:
		third, _ := cutWord(rest)
		if addresses, ok := parseDShield(first, second, third); ok {
			return addresses, "dshield", nil
		}
		addresses, err = parseSpan(row) // a range with spaces
	}
	return addresses, format, err
}

// parseDShield holds the range to its netblock, so that a log's source,
// destination and port do not pass for one.
func parseDShield(first, last, netblock string) (span, bool) {
	addresses, err := parseRange(first, last)
	ones, ok := parseDecimal(netblock)
	block := netip.PrefixFrom(addresses.first, ones)
	return addresses, err == nil && ok && ones > 0 && block.Contains(addresses.last)
}

func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if text[i] == ' ' || text[i] == '\t' {
			return text[:i], trim(text[i:])
		}
	}
	return text, ""
}

// surveyPlain counts the rows that readPlain would accept, and names their format.
func surveyPlain(sample []line) (rows int, name string) {
	for _, line := range sample {
		if _, format, err := parsePlain(plainRow(line.text)); err == nil {
			if strings.Contains(line.text, "; SBL") {
				format = "spamhaus"
			}
			if rows++; format != "range" {
				name = cmp.Or(name, format)
			}
		}
	}
	return rows, cmp.Or(name, "plain")
}

var (
	errAllow  = errors.New("is left out: only deny rows are read")
	errNoDeny = errors.New(`is not of the form "deny ADDRESS;"`)
)

func readNginx(p *parser) error {
	for line := range p.lines.all {
		text, _, _ := strings.Cut(line.text, "#")
		for statement := range strings.SplitAfterSeq(text, ";") {
			if err := p.nginxStatement(line.number, trim(statement)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *parser) nginxStatement(line int, statement string) error {
	body, ended := strings.CutSuffix(statement, ";")
	switch verb, operand := cutWord(body); {
	case verb == "":
		return nil
	case verb == "allow":
		return p.reject(line, statement, errAllow)
	case verb == "deny" && operand == "all":
		return fmt.Errorf(`line %d: "deny all" would cover every address; remove it, and deny by default with a firewall rule`, line)
	case verb != "deny" || !ended:
		return p.reject(line, statement, errNoDeny)
	default:
		return p.entry(line, strings.Trim(operand, `"'`))
	}
}
