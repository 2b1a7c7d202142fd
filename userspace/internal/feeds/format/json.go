package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

var (
	errNoRecord = errors.New("is not a JSON object with a prefix")
	errDocument = errors.New("this is a JSON document, perhaps an error message, but neither an AWS nor a Spamhaus list; check the source")
	errASNs     = errors.New("this is Spamhaus's list of autonomous systems (ASNs), which has no addresses; use drop_v4.json or drop_v6.json")
)

// readSpamhaus reads one object a line, the last of which counts the others.
func readSpamhaus(p *parser) error {
	promised, ended := 0, false
	for line := range p.lines.all {
		if uncomment(line.text) == "" {
			continue
		}
		var record struct {
			CIDR, Type string
			ASN        json.RawMessage
			Records    int
		}
		err := json.Unmarshal([]byte(line.text), &record)
		switch ended = err == nil && record.Type == "metadata"; {
		case ended:
			promised += record.Records // the IPv4 and IPv6 lists may be joined
		case record.CIDR != "":
			err = p.entry(line.number, record.CIDR)
		case record.ASN != nil:
			err = errASNs
		default:
			err = p.reject(line.number, line.text, errNoRecord)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case !ended:
		return cutShort("its last line is not Spamhaus's metadata")
	case promised != p.list.Rows:
		return cutShort(fmt.Sprintf("its metadata counts %d records, and it has %d", promised, p.list.Rows))
	}
	return nil
}

// awsReader walks ip-ranges.json by tokens, so that each row's line is known and
// only one row is in memory.
type awsReader struct {
	*parser
	decoder           *json.Decoder
	position          *lineCounter
	services, regions filter
	hasPrefixes       bool
}

func readAWS(p *parser) error {
	r := awsReader{parser: p, position: &lineCounter{source: p.text, line: 1}}
	r.decoder = json.NewDecoder(r.position)
	r.services, r.regions = newFilter("service", p.options.Services), newFilter("region", p.options.Regions)
	err := r.document()
	if _, invalid := errors.AsType[*json.SyntaxError](err); invalid {
		return fmt.Errorf("the JSON document is not valid from line %d on (%w); fetch it again", r.line(), err)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return cutShort("the JSON document does not end")
	case err != nil:
		return err
	case !r.hasPrefixes:
		return errDocument
	}
	return cmp.Or(r.services.check(), r.regions.check())
}

func (r *awsReader) line() int { return r.position.lineAt(r.decoder.InputOffset()) }

func (r *awsReader) document() error {
	if err := r.group('{', r.member); err != nil {
		return err
	}
	switch _, err := r.decoder.Token(); err {
	case io.EOF:
		return nil
	case nil:
		return errDocument
	default:
		return err
	}
}

// group reads an object or an array, calling item for each thing in it.
func (r *awsReader) group(opening json.Delim, item func() error) error {
	if token, err := r.decoder.Token(); token != opening {
		return cmp.Or(err, errDocument)
	}
	for r.decoder.More() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err := r.decoder.Token()
	return err
}

func (r *awsReader) member() error {
	key, err := r.decoder.Token()
	if err != nil {
		return err
	}
	if key != "prefixes" && key != "ipv6_prefixes" {
		return r.decoder.Decode(new(json.RawMessage))
	}
	r.hasPrefixes = true
	return r.group('[', r.row)
}

func (r *awsReader) row() error {
	var raw json.RawMessage
	if err := r.decoder.Decode(&raw); err != nil {
		return err
	}
	var row struct {
		IPv4            string `json:"ip_prefix"`
		IPv6            string `json:"ipv6_prefix"`
		Service, Region string
	}
	err := json.Unmarshal(raw, &row)
	prefix := cmp.Or(row.IPv4, row.IPv6)
	start := r.decoder.InputOffset() - int64(len(raw))
	line := r.position.lineAt(start + int64(max(bytes.Index(raw, []byte(prefix)), 0)))
	if err != nil || prefix == "" {
		return r.reject(line, string(raw), errNoRecord)
	}
	if service, region := r.services.admits(row.Service), r.regions.admits(row.Region); !service || !region {
		return nil
	}
	return r.entry(line, prefix)
}

// filter admits the wanted values, or all if none is wanted.
type filter struct {
	kind           string
	wanted, unseen []string
}

func newFilter(kind string, wanted []string) filter {
	return filter{kind, wanted, slices.Clone(wanted)}
}

func (f *filter) admits(value string) bool {
	same := func(wanted string) bool { return strings.EqualFold(wanted, value) }
	f.unseen = slices.DeleteFunc(f.unseen, same)
	return len(f.wanted) == 0 || slices.ContainsFunc(f.wanted, same)
}

func (f *filter) check() error {
	if len(f.unseen) > 0 {
		return fmt.Errorf("no row has the %s %s; check its spelling", f.kind, quoteAll(f.unseen))
	}
	return nil
}

// lineCounter turns offsets into lines. It keeps what was read since the offset
// last asked for, and by bounding that it bounds the decoder's buffer too.
type lineCounter struct {
	source  io.Reader
	pending []byte
	offset  int64 // of pending
	line    int   // at offset
}

func (c *lineCounter) Read(buffer []byte) (int, error) {
	if len(c.pending) > maxLineBytes {
		return 0, fmt.Errorf("the JSON document runs for over %d MiB from line %d without a prefix, which is the limit; check the source", maxLineBytes>>20, c.line)
	}
	n, err := c.source.Read(buffer[:min(len(buffer), bufferBytes)])
	c.pending = append(c.pending, buffer[:n]...)
	return n, err
}

// lineAt takes offsets in rising order.
func (c *lineCounter) lineAt(offset int64) int {
	passed := c.pending[:offset-c.offset]
	c.line += bytes.Count(passed, []byte("\n")) + bytes.Count(passed, []byte("\r")) - bytes.Count(passed, []byte("\r\n"))
	c.pending, c.offset = c.pending[len(passed):], offset
	return c.line
}
