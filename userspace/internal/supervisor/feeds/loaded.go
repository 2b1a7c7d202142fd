package feeds

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/feeds/format"
)

// Loaded is a feed with its list, which is empty if it has none yet. Nobody changes it.
type Loaded struct {
	Feed     config.Feed
	Prefixes []netip.Prefix // after the carve-outs

	edition *edition // nil: no list yet
	holes   []hole   // what Prefixes was carved with
	cut     []hole   // those of the holes that took something away
}

// HasList tells a list that is empty from one that has yet to come.
func (l Loaded) HasList() bool { return l.edition != nil }

// Find returns the narrowest entry that puts an address on the list, as its source has it.
func (l Loaded) Find(address netip.Addr) (source string, line int, prefix netip.Prefix, ok bool) {
	address = address.WithZone("").Unmap()
	if l.edition == nil || slices.ContainsFunc(l.cut, func(h hole) bool { return h.prefix.Contains(address) }) {
		return "", 0, prefix, false
	}
	list := l.edition.list
	for i, entry := range list.Prefixes {
		if entry.Contains(address) && (!ok || entry.Bits() > prefix.Bits()) {
			source, line, prefix, ok = displayed(l.Feed.Source), int(list.Lines[i]), entry, true
		}
	}
	return source, line, prefix, ok
}

// skippedRows says what was wrong with the list's bad rows, if it has any.
func (l Loaded) skippedRows() error {
	if l.edition == nil || len(l.edition.list.Problems) == 0 {
		return nil
	}
	list := l.edition.list
	return fmt.Errorf("skipped %d of %d rows, first at %s:%d: %s",
		list.BadRows, list.Rows, displayed(l.Feed.Source), list.Problems[0].Line, list.Problems[0].Message)
}

// A document is what a source held, byte for byte.
type document struct {
	label
	source  string
	content []byte
	open    bool // a program has the file open for writing
}

// A label tells one document of a source from another.
type label struct {
	// Source and Place are digests, since a URL may hold a secret.
	Source       string    `json:"source_sha256"`
	Place        string    `json:"place_sha256,omitempty"`
	Digest       string    `json:"sha256"`
	Updated      time.Time `json:"updated"`
	ETag         string    `json:"etag,omitempty"`
	LastModified string    `json:"last_modified,omitempty"`
}

func newDocument(settings config.Feed, content []byte) *document {
	named := label{Source: sourceDigest(settings), Place: placeDigest(settings), Digest: digest(content)}
	return &document{label: named, source: settings.Source, content: content}
}

func sourceDigest(settings config.Feed) string { return digest([]byte(settings.Source)) }

// placeDigest stays the same when only a URL's credentials or query change.
func placeDigest(settings config.Feed) string {
	return digest([]byte(settings.Action + " " + displayed(settings.Source)))
}

// suits reports whether a feed may use a document, if only until its URL's new token has been tried.
func (l label) suits(settings config.Feed) bool {
	return l.Source == sourceDigest(settings) || l.Place == placeDigest(settings)
}

// hasOwnList is HasList, but for a list from before a change of credentials or query.
func (l Loaded) hasOwnList() bool { return l.HasList() && l.edition.Source == sourceDigest(l.Feed) }

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// An edition is a document once parsed. Nobody changes it.
type edition struct {
	label
	list *format.List
}

func (e *edition) cameFrom(d *document) bool { return e != nil && e.Digest == d.Digest }

func (e *edition) sameList(other *edition) bool { return e != nil && e.list == other.list }

// size counts the entries of an edition, which may be nil.
func (e *edition) size() int {
	if e == nil {
		return 0
	}
	return len(e.list.Prefixes)
}

func parse(settings config.Feed, d *document) (*edition, error) {
	list, err := format.Parse(bytes.NewReader(d.content), optionsOf(settings))
	if err != nil {
		return nil, failureOf(settings.Source, err)
	}
	if isURL(settings.Source) { // a server may quote the request
		for i, problem := range list.Problems {
			list.Problems[i].Message = conceal(problem.Message)
		}
	}
	return &edition{d.label, list}, nil
}

func optionsOf(settings config.Feed) format.Options {
	return format.Options{
		Format: settings.Format, Set: settings.Set, Column: settings.Column,
		Countries: settings.Countries, Services: settings.Services, Regions: settings.Regions,
	}
}

// readingOf spells out how a feed's source is read.
func readingOf(settings config.Feed) string { return fmt.Sprintf("%q", optionsOf(settings)) }

// sameReading reports whether two settings take the same list from the same source.
func sameReading(a, b config.Feed) bool { return a.Source == b.Source && readingOf(a) == readingOf(b) }
