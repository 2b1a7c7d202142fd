package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const maxDocumentDepth = 32

var (
	errDocument = errors.New("this is a JSON document, perhaps an error message, and no list of prefixes; check the source")
	errLone     = errors.New("has no length, so the rest of its range may stand beside it")
	errPair     = errors.New("this JSON document seems to give ranges as pairs of addresses, or of an address and a size; convert them to CIDRs")

	// publishers are the keys that give a layout away. Whatever stands under one is meant as a prefix.
	publishers = map[string]string{
		"ip_prefix": "aws", "ipv6_prefix": "aws", "ipv4Prefix": "google", "ipv6Prefix": "google",
		"addressPrefixes": "azure", "hooks": "github",
	}
	// listKeys show that a document without prefixes is an empty list, and no error message.
	listKeys    = []string{"prefixes", "ipv6_prefixes", "values", "addressPrefixes", "hooks", "addresses", "ipv4_cidrs"}
	prefixKey   = regexp.MustCompile(`(?i)prefix|cidr|range|network|subnet|^ip|start|first`)
	rangeKey    = regexp.MustCompile(`(?i)(range|bounds|span)$`)
	serviceKeys = []string{"service", "systemService", "serviceArea", "name", "tags", "product"}
	regionKeys  = []string{"region", "scope"}
)

// documentReader walks a provider's JSON by tokens, so that each prefix's line is known.
// Prefixes are the addresses in arrays, and the CIDRs that objects in arrays name as such.
// The keys above a prefix, and the members of the objects around it, are its services and regions.
type documentReader struct {
	*parser
	decoder   *json.Decoder
	position  *lineCounter
	depth     int
	publisher string
	isList    bool
	found     []finding // held back, since an object's labels may follow its prefixes
}

// A finding is a row of a document.
type finding struct {
	text                string
	fault               error
	line                int32
	inService, inRegion bool
}

// A place is where a value stands.
type place int

const (
	elsewhere place = iota
	inArray
	inRow // within an object that is in an array
)

// marks says whether an object's labels were asked for.
type marks struct{ service, region bool }

func readDocument(p *parser) error {
	r := documentReader{parser: p, position: &lineCounter{source: p.text, line: 1}}
	r.decoder = json.NewDecoder(r.position)
	r.decoder.UseNumber()
	err := r.document()
	if _, invalid := errors.AsType[*json.SyntaxError](err); invalid {
		return fmt.Errorf("the JSON document is not valid from line %d on (%w); fetch it again", r.line(), err)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return cutShort("the JSON document does not end")
	case err != nil:
		return err
	case len(r.found) == 0 && !r.isList:
		return errDocument
	case len(r.found) > 0 && p.list.Format != "json" && p.list.Format != r.publisher:
		return fmt.Errorf("this JSON document is not in the %s format; leave the format out", p.list.Format)
	}
	p.list.Format = cmp.Or(r.publisher, p.list.Format)
	for _, row := range r.found {
		switch {
		case !row.inService && len(p.options.Services) > 0, !row.inRegion && len(p.options.Regions) > 0:
		case row.fault != nil:
			err = p.reject(int(row.line), row.text, row.fault)
		default:
			err = p.entry(int(row.line), row.text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *documentReader) line() int { return r.position.lineAt(r.decoder.InputOffset()) }

func (r *documentReader) document() error {
	token, err := r.decoder.Token()
	if err == nil {
		err = r.value(token, "", elsewhere, new(marks))
	}
	if err != nil {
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

// value reads what starts with a token. The marks are those of the object around it.
func (r *documentReader) value(token json.Token, key string, place place, around *marks) error {
	if text, ok := token.(string); ok {
		r.label(key, text, around)
		return r.member(key, text, place == inRow)
	}
	if _, opens := token.(json.Delim); !opens {
		return nil
	}
	if r.depth++; r.depth > maxDocumentDepth {
		return fmt.Errorf("line %d: the JSON document nests over %d deep; check the source", r.line(), maxDocumentDepth)
	}
	start := len(r.found)
	var own marks
	var err error
	if token == json.Delim('{') {
		err = r.object(place, &own)
	} else {
		err = r.array(key, place == inArray, around)
	}
	if err != nil {
		return err
	}
	if rows := r.found[start:]; len(rows) > 0 {
		own.service = len(r.services.wanted) > 0 && r.services.admits(key) || own.service
		for i := range rows {
			rows[i].inService, rows[i].inRegion = rows[i].inService || own.service, rows[i].inRegion || own.region
		}
	}
	r.depth--
	_, err = r.decoder.Token()
	return err
}

func (r *documentReader) object(place place, own *marks) error {
	if place == inArray {
		place = inRow
	}
	for r.decoder.More() {
		name, err := r.decoder.Token()
		if err != nil {
			return err
		}
		key, _ := name.(string)
		token, err := r.decoder.Token()
		if err != nil {
			return err
		}
		if r.depth == 1 && r.reportsFailure(key, token) {
			return errDocument
		}
		if err := r.value(token, key, place, own); err != nil {
			return err
		}
	}
	return nil
}

func (r *documentReader) reportsFailure(key string, token json.Token) bool {
	if key != "error" && key != "errors" {
		return key == "success" && token == false
	}
	if _, opens := token.(json.Delim); opens {
		return r.decoder.More()
	}
	return token != nil && token != false && token != "" && token != json.Number("0")
}

// array takes its strings as rows if they are meant as addresses. Others hold names or keys.
func (r *documentReader) array(key string, nested bool, around *marks) error {
	r.isList = r.isList || slices.Contains(listKeys, key) && !r.decoder.More()
	var lone []string // the first of its addresses that have no length
	values, meant, sized := 0, false, false
	for ; r.decoder.More(); values++ {
		token, err := r.decoder.Token()
		if err != nil {
			return err
		}
		before := len(r.found)
		text, isText := token.(string)
		_, isFigure := token.(json.Number)
		sized = sized || len(lone) > 0 && (isFigure || isNumber(text) || isMask(lone[0], text) && text != "255.255.255.255")
		if len(lone) < 2 && isAddress(text) {
			lone = append(lone, text)
		}
		if !isText {
			err = r.value(token, key, inArray, around)
		} else if r.label(key, text, around); meant || isEntry(text) || addressLike.MatchString(text) || publishers[key] == "azure" {
			meant = true
			r.publisher = cmp.Or(r.publisher, publishers[key])
			err = r.note(text, nil)
		}
		if err == nil && len(r.found) == before && (key == "prefixes" || key == "ipv6_prefixes") {
			err = r.note(fmt.Sprint(token), errNoRecord)
		}
		if err != nil {
			return err
		}
	}
	// An array within an array is one row, whose other values may be the rest of a range.
	if sized || nested && len(lone) > 0 && values > 1 ||
		values == 2 && len(lone) == 2 && (rangeKey.MatchString(key) || isBlock(lone[0], lone[1])) {
		return errPair
	}
	return nil
}

// member takes a string of an object as a row, if the object is in an array and the key says so.
func (r *documentReader) member(key, text string, listed bool) error {
	switch publisher := publishers[key]; {
	case !listed || text == "":
		return nil
	case publisher != "":
		r.publisher = cmp.Or(r.publisher, publisher)
		return r.note(text, nil)
	case !strings.ContainsAny(text, ".:") || !prefixKey.MatchString(key):
		return nil
	case isAddress(text):
		return r.note(text, errLone)
	case isEntry(text) || addressLike.MatchString(text):
		return r.note(text, nil)
	}
	return nil
}

func (r *documentReader) note(text string, fault error) error {
	if len(r.found) == MaxEntries {
		return errTooMany
	}
	r.found = append(r.found, finding{text: text, fault: fault, line: int32(r.line())})
	return nil
}

func (r *documentReader) label(key, text string, around *marks) {
	if len(r.services.wanted) > 0 && slices.Contains(serviceKeys, key) {
		tag, _, _ := strings.Cut(text, ".") // Azure's names end in their region
		whole, part := r.services.admits(text), r.services.admits(tag)
		around.service = around.service || whole || part
	}
	if len(r.regions.wanted) > 0 && slices.Contains(regionKeys, key) && r.regions.admits(text) {
		around.region = true
	}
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
