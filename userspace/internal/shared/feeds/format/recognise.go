package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// syntax is a format's name, its reader, and what Options can choose in it.
type syntax struct {
	name string
	read func(*parser) error
	has  parts
}

type parts int

const (
	sets parts = 1 << iota
	columns
	countries
	services // and regions

	ofTable = columns | countries | services
)

var syntaxes = []syntax{
	{"plain", readPlain, 0}, {"spamhaus", readPlain, 0}, {"dshield", readPlain, 0}, {"ipsum", readPlain, 0},
	{"spamhaus-json", readSpamhaus, 0},
	{"json", readDocument, services}, {"aws", readDocument, services}, {"google", readDocument, services},
	{"azure", readDocument, services}, {"github", readDocument, services},
	{"ipset", readIpset, sets}, {"nft", readNft, sets}, {"nginx", readNginx, 0}, {"hosts-deny", readWrappers, 0},
	{"rir", readRIR, columns | countries}, {"p2p", readP2P, 0}, {"tor", readTor, 0},
	{"csv", readTable, ofTable}, {"start-end", readTable, ofTable}, {"start-count", readTable, ofTable},
	{"start-length", readTable, ofTable}, {"column", readTable, ofTable},
}

// Names returns what Options.Format may be.
func Names() []string {
	names := []string{"auto"}
	for _, s := range syntaxes {
		names = append(names, s.name)
	}
	return names
}

func syntaxNamed(name string) (syntax, error) {
	if i := slices.IndexFunc(syntaxes, func(s syntax) bool { return s.name == name }); i >= 0 {
		return syntaxes[i], nil
	}
	return syntax{}, fmt.Errorf("there is no format %s, only %s", quote(name), strings.Join(Names(), ", "))
}

// The format of a list is judged from its start.
const (
	sampleRows  = 200 // not counting comments
	sampleBytes = 256 << 10
)

var (
	pageStart     = regexp.MustCompile(`^\s*<[!?a-zA-Z]`)
	pageTag       = regexp.MustCompile(`^\s*<(?i:!doctype|\?xml|/?html|/?head|/?body)\b`)
	documentStart = regexp.MustCompile(`^\s*(\{|\[\s*[\[\]{"0-9])`)
	spamhausRow   = regexp.MustCompile(`(?m)^\s*\{[^{\[\n]*("(cidr|sblid|asname)"\s*:|"type"\s*:\s*"metadata")`)

	errPage   = errors.New("this is an HTML or XML page, not an address list; check that the source is the raw file and needs no login")
	errBinary = errors.New("this is not text; save the list as UTF-8, and pack it with gzip or not at all")
)

// marked are the formats that one line gives away.
var marked = []struct {
	name string
	mark *regexp.Regexp
}{
	{"spamhaus-json", spamhausRow},
	{"nft", regexp.MustCompile(`^\s*(table\s.*\{|set\s+\S+\s*\{|elements\s*=\s*\{|define\s+\S+\s*=\s*\{|add\s+element\s.*\{)`)},
	{"ipset", regexp.MustCompile(`^\s*(create\s+\S+\s+\w+:\w|add\s+\S+\s+[0-9a-fA-F]*[.:])`)},
	{"nginx", regexp.MustCompile(`^\s*(deny|allow)\s+(all|[0-9a-fA-F]*[.:]\S+)\s*(;|#|$)`)},
	{"rir", rirRow},
	{"tor", torRow},
	{"p2p", p2pRow},
	{"hosts-deny", wrappersRow},
}

// recognise finds the format without consuming any input.
func (p *parser) recognise() (syntax, error) {
	name := p.options.Format
	guess := name == "" || name == "auto"
	head, err := p.text.Peek(bufferBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return syntax{}, err
	case bytes.IndexByte(head[:min(len(head), 64)], 0) >= 0:
		return syntax{}, errBinary
	case pageStart.Match(head):
		return syntax{}, errPage
	case !guess:
		return syntaxNamed(name)
	case documentStart.Match(head) && !spamhausRow.Match(head):
		return syntaxNamed("json")
	}
	sample := p.sample()
	if slices.ContainsFunc(sample, func(l line) bool { return pageTag.MatchString(l.text) }) {
		return syntax{}, errPage
	}
	return syntaxNamed(formatOf(sample, p.options))
}

func formatOf(sample []line, options Options) string {
	plainRows, plainName := surveyPlain(sample)
	separator, tableRows, isTable := findSeparator(sample, plainRows)
	for _, format := range marked {
		// A stray line of another format does not take over a plain list, nor a note a table.
		marks := count(sample, func(l line) bool { return format.mark.MatchString(l.text) })
		isNote := (format.name == "p2p" || format.name == "hosts-deny") && marks < tableRows
		if marks > 0 && !isNote && (marks >= plainRows || format.name == "nft") {
			return format.name
		}
	}
	if options.Column != "" || isTable && plainName != "dshield" || separator == spaces && plainRows == 0 && spellsRanges(sample) {
		return "csv"
	}
	return plainName
}

func (p *parser) sample() []line {
	var sample []line
	for rows, size := 0, 0; rows < sampleRows && size < sampleBytes; {
		next, ok := p.lines.peek(len(sample))
		if !ok {
			break
		}
		sample, size = append(sample, next), size+len(next.text)
		if uncomment(next.text) != "" {
			rows++
		}
	}
	return sample
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
