// Package format reads published address lists, whatever their format, into
// prefixes that remember their lines.
package format

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

// The limits of one list. Past any of them it is refused whole.
const (
	MaxBytes   = 256 << 20 // packed, and again unpacked
	MaxEntries = 5_000_000 // rows, and again the prefixes that they give

	maxLines     = 4 * MaxEntries
	maxLineBytes = 1 << 20 // also one value of a JSON document
	maxProblems  = 100
)

// Options choose a part of a file. One that does not fit the file's format is an
// error, since ignoring it would give more addresses than were asked for.
type Options struct {
	Format            string   // one of Names; "" is "auto"
	Set               string   // ipset and nft
	Column            string   // tables: a title, or a number from 1
	Countries         []string // registries' statistics and tables
	Services, Regions []string // JSON documents and tables
}

// List is what a file holds.
type List struct {
	Prefixes []netip.Prefix // masked, in the file's order, repeats included
	Lines    []uint32       // the line of each prefix, from 1
	Rows     int            // good and bad, without titles and what Options left out
	Format   string
	BadRows  int
	Problems []Problem // the first 100 bad rows
}

// Problem is why a row was left out. Message is short and printable.
type Problem struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Parse reads a list to its end. Bad rows are noted in the List; an error means
// that nothing in the file can be relied on. A file without rows is an empty list.
func Parse(r io.Reader, options Options) (*List, error) {
	text, err := openText(r)
	if err != nil {
		return nil, err
	}
	p := &parser{options: options, text: text, lines: newLines(text), filters: newFilters(options)}
	syntax, err := p.recognise()
	if err == nil {
		err = options.fit(syntax)
	}
	if err == nil {
		p.list.Format = syntax.name
		err = syntax.read(p)
	}
	if err == nil {
		err = p.check()
	}
	switch {
	case p.lines.err != nil: // the cause of whatever the format's reader made of it
		return nil, p.lines.err
	case err != nil:
		return nil, err
	case p.list.BadRows > 0 && p.list.BadRows == p.list.Rows:
		first := p.list.Problems[0]
		return nil, fmt.Errorf("no row holds a usable address (line %d: %s); check that the source is an address list", first.Line, first.Message)
	}
	return &p.list, nil
}

func (o Options) fit(s syntax) error {
	switch {
	case o.Set != "" && s.has&sets == 0:
		return fmt.Errorf("a set is named, but this %s list has no sets; leave the set out", s.name)
	case o.Column != "" && s.has&columns == 0:
		return fmt.Errorf("a column is named, but this %s list has no columns; leave the column out", s.name)
	case len(o.Countries) > 0 && s.has&countries == 0:
		return fmt.Errorf("countries are named, but this %s list has none; leave them out", s.name)
	case len(o.Services)+len(o.Regions) > 0 && s.has&services == 0:
		return fmt.Errorf("this %s list has no services or regions; leave them out", s.name)
	}
	return nil
}

// parser is one run of Parse. A format's reader takes its input from lines or
// from text, never both, and hands each row to accept or reject.
type parser struct {
	options Options
	beside  watch // for what follows the address in a plain row
	text    *bufio.Reader
	lines   *lines
	list    List
	filters
}

var errTooMany = fmt.Errorf("the list has over %d entries, which is the limit; use a shorter one", MaxEntries)

// entry takes a row that consists of one address, CIDR or range.
func (p *parser) entry(line int, text string) error {
	addresses, err := parseSpan(text)
	if err != nil {
		return p.reject(line, text, err)
	}
	return p.accept(line, addresses)
}

// checkEnd refuses a list of lines that was cut within its last CIDR's length.
func (p *parser) checkEnd(line int, text string) error {
	if lacksDigits(text) && p.lines.isLast(line) {
		return cutShort(fmt.Sprintf("it ends in %s, whose length seems to lack a digit", quote(text)))
	}
	return nil
}

// lacksDigits reports whether a CIDR is what a cut within its length would leave,
// such as 198.18.0.0/2: vast, and with bits set beyond that length.
func lacksDigits(text string) bool {
	slash := strings.LastIndexByte(text, '/')
	if slash < 0 {
		return false
	}
	longest := 3 // of /32
	if strings.Contains(text, ":") {
		longest = 12 // of /128
	}
	if length, ok := parseDecimal(text[slash+1:]); !ok || length > longest {
		return false
	}
	prefix, err := netip.ParsePrefix(text)
	return err == nil && prefix != prefix.Masked()
}

func (p *parser) accept(line int, addresses span) error {
	p.list.Rows++
	p.list.add(addresses, uint32(line))
	return p.checkSize()
}

// reject notes a bad row. The reason continues a sentence that starts with the text.
func (p *parser) reject(line int, text string, reason error) error {
	if pageTag.MatchString(text) {
		return errPage
	}
	p.list.Rows++
	p.list.BadRows++
	if len(p.list.Problems) < maxProblems {
		p.list.Problems = append(p.list.Problems, Problem{line, quote(text) + " " + reason.Error()})
	}
	return p.checkSize()
}

func (p *parser) checkSize() error {
	if max(p.list.Rows, len(p.list.Prefixes)) > MaxEntries {
		return errTooMany
	}
	return nil
}

// add appends the fewest prefixes that cover the addresses.
func (l *List) add(addresses span, line uint32) {
	for prefix := range addresses.prefixes {
		if held := len(l.Prefixes); held == cap(l.Prefixes) {
			l.reserve(max(2*held, 64)) // append's small steps leave four times the garbage
		}
		l.Prefixes, l.Lines = append(l.Prefixes, prefix), append(l.Lines, line)
	}
}

func (l *List) reserve(capacity int) {
	l.Prefixes = append(make([]netip.Prefix, 0, capacity), l.Prefixes...)
	l.Lines = append(make([]uint32, 0, capacity), l.Lines...)
}

// errCutShort starts every message about a file that lacks its end.
var errCutShort = errors.New("the list is cut short")

func cutShort(evidence string) error {
	return fmt.Errorf("%w: %s; fetch it again", errCutShort, evidence)
}

// quote makes a stranger's text fit for a log or a terminal.
func quote(text string) string {
	const most = 60
	if len(text) > most {
		return fmt.Sprintf("%+q...", text[:most])
	}
	return fmt.Sprintf("%+q", text)
}

// mostNames is how many names a message offers to choose from.
const mostNames = 10

func quoteAll(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), mostNames)] {
		quoted = append(quoted, quote(name))
	}
	if len(names) > mostNames {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
