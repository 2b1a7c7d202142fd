package format

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
)

// syntax is a format's name and its reader.
type syntax struct {
	name string
	read func(*parser) error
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
	mark *regexp.Regexp
	syntax
}{
	{spamhausRow, syntax{"spamhaus-json", readSpamhaus}},
	{regexp.MustCompile(`^\s*(table\s.*\{|set\s+\S+\s*\{|elements\s*=\s*\{|define\s+\S+\s*=\s*\{|add\s+element\s.*\{)`), syntax{"nft", readNft}},
	{regexp.MustCompile(`^\s*(create\s+\S+\s+\w+:\w|add\s+\S+\s+[0-9a-fA-F]*[.:])`), syntax{"ipset", readIpset}},
	{regexp.MustCompile(`^\s*(deny|allow)\s+(all|[0-9a-fA-F]*[.:]\S+)\s*(;|#|$)`), syntax{"nginx", readNginx}},
}

// recognise finds the format without consuming any input.
func (p *parser) recognise() (syntax, error) {
	head, err := p.text.Peek(bufferBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return syntax{}, err
	case bytes.IndexByte(head[:min(len(head), 64)], 0) >= 0:
		return syntax{}, errBinary
	case pageStart.Match(head):
		return syntax{}, errPage
	case documentStart.Match(head) && !spamhausRow.Match(head):
		return syntax{"aws", readAWS}, nil
	}
	sample := p.sample()
	if slices.ContainsFunc(sample, func(l line) bool { return pageTag.MatchString(l.text) }) {
		return syntax{}, errPage
	}
	plainRows, plainName := surveyPlain(sample)
	for _, format := range marked {
		// A stray line of another format does not take over a plain list.
		if marks := count(sample, func(l line) bool { return format.mark.MatchString(l.text) }); marks > 0 && (marks >= plainRows || format.name == "nft") {
			return format.syntax, nil
		}
	}
	if separator, ok := findSeparator(sample, plainRows, p.options.Column != ""); ok && (plainName != "dshield" || p.options.Column != "") {
		return syntax{"csv", func(p *parser) error { return readCSV(p, separator) }}, nil
	}
	return syntax{plainName, readPlain}, nil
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
