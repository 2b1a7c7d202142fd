package userspace

import (
	"io"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/shared/feeds/format"
)

// FeedOptions choose a part of a list, as a feed's keys of the same names do.
type FeedOptions = format.Options

// FeedFormats returns what FeedOptions.Format may be.
func FeedFormats() []string { return format.Names() }

// ParsedFeed is what an address list holds, before any carve-outs.
type ParsedFeed struct {
	Format   string         `json:"format"`
	Rows     int            `json:"rows"` // good and bad
	BadRows  int            `json:"bad_rows"`
	Problems []Finding      `json:"problems"` // the first 100 bad rows
	Prefixes []netip.Prefix `json:"prefixes"` // the fewest that cover the list, sorted, IPv4 first
}

// ParseFeed reads a list as a feed would, and changes nothing. Problems carry the name as their file.
func ParseFeed(name string, content io.Reader, options FeedOptions) (ParsedFeed, error) {
	list, err := format.Parse(content, options)
	if err != nil {
		return ParsedFeed{}, err
	}
	problems := make([]Finding, len(list.Problems))
	for i, problem := range list.Problems {
		problems[i] = Finding{name, problem.Line, problem.Message}
	}
	return ParsedFeed{list.Format, list.Rows, list.BadRows, problems, format.Merge(list.Prefixes)}, nil
}
