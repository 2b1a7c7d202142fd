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
	"github.com/cutwater/cutwater/userspace/internal/feeds/format"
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
}

// A label tells one document of a source from another.
type label struct {
	Digest       string    `json:"sha256"`
	Updated      time.Time `json:"updated"`
	ETag         string    `json:"etag,omitempty"`
	LastModified string    `json:"last_modified,omitempty"`
}

func newDocument(source string, content []byte) *document {
	return &document{label: label{Digest: digest(content)}, source: source, content: content}
}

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
	options := format.Options{Set: settings.Set, Column: settings.Column, Services: settings.Services, Regions: settings.Regions}
	list, err := format.Parse(bytes.NewReader(d.content), options)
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

// sameReading reports whether two settings take the same list from the same source.
func sameReading(a, b config.Feed) bool {
	return a.Source == b.Source && a.Set == b.Set && a.Column == b.Column &&
		slices.Equal(a.Services, b.Services) && slices.Equal(a.Regions, b.Regions)
}
