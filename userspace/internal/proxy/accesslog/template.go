package accesslog

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// separators are what a template may part its fields with, besides the tab, which is always escaped.
const separators = " ,;|"

// enclosures are the ends of what may enclose a field, by their starts.
var enclosures = map[byte]byte{'"': '"', '\'': '\'', '[': ']'}

// A Template is the operator's own format of a line. It never changes.
type Template struct {
	fields  []field
	end     string // the text after the last field
	json    bool
	secrets secretNames
	asked   [stages][]int // the fields that Values gathers at each stage
}

// A field is a placeholder, with the text before it.
type field struct {
	before string
	part   config.Part
	fact   fact // if the part is one of the log's own names
	secret bool // it is a parameter that redact names
	// stops would end the field where it stands, so a client's text has them escaped.
	stops string
}

// newTemplate returns nil if the settings have none.
func newTemplate(settings config.AccessLog) *Template {
	if len(settings.Template) == 0 {
		return nil
	}
	t := &Template{json: settings.Format == "json", secrets: settings.Redact}
	for _, part := range settings.Template {
		if part.Placeholder == config.Literal {
			t.end += part.Text
			continue
		}
		f := field{before: t.end, part: part}
		switch part.Placeholder {
		case config.Extra:
			f.fact = facts[part.Text]
		case config.Parameter:
			_, f.secret = t.secrets.cutName([]byte(part.Text + "="))
		default:
		}
		if stage, asked := stageOf(part); asked {
			t.asked[stage] = append(t.asked[stage], len(t.fields))
		}
		t.fields, t.end = append(t.fields, f), ""
	}
	t.findStops()
	return t
}

// findStops gives an enclosed field the enclosure's end, and any other all the separators that are in use.
func (t *Template) findStops() {
	var closer byte // of the enclosure that is open, if any
	var inUse []byte
	read := func(literal string) {
		for _, c := range []byte(literal) {
			switch {
			case closer == c:
				closer = 0
			case closer != 0:
			case strings.IndexByte(separators, c) < 0:
				closer = enclosures[c]
			case !slices.Contains(inUse, c):
				inUse = append(inUse, c)
			}
		}
	}
	closers := make([]byte, len(t.fields))
	for i := range t.fields {
		read(t.fields[i].before)
		closers[i] = closer
	}
	read(t.end)
	for i := range t.fields {
		switch f := &t.fields[i]; {
		case f.fact.isOurs():
		case closers[i] != 0:
			f.stops = string(closers[i : i+1])
		case f.fact == requestLine: // its spaces are ours
			f.stops = strings.ReplaceAll(string(inUse), " ", "")
		default:
			f.stops = string(inUse)
		}
	}
}

// A workspace is what formatting keeps from line to line.
type workspace struct {
	value                  []byte
	start, end, endAsLocal stamp
}

// appendLine adds an entry's line. As in nginx, a missing value is "-", or else empty in JSON.
func (t *Template) appendLine(b []byte, e *Entry, w *workspace) []byte {
	for i := range t.fields {
		f := &t.fields[i]
		b = append(b, f.before...)
		w.value = t.appendValue(w.value[:0], i, e, w)
		switch {
		case t.json:
			b = appendJSONEscaped(b, w.value)
		case len(w.value) > 0:
			b = appendStopped(b, w.value, f.stops)
		case f.part.Placeholder != config.QuerySuffix && f.part.Placeholder != config.CurrentQuerySuffix:
			b = append(b, '-')
		}
	}
	return append(append(b, t.end...), '\n')
}

// appendStopped is appendHexEscaped with some more bytes to escape.
func appendStopped(b, text []byte, stops string) []byte {
	for {
		i := bytes.IndexAny(text, stops)
		if i < 0 {
			return appendHexEscaped(b, text)
		}
		b, text = appendHexByte(appendHexEscaped(b, text[:i]), text[i]), text[i+1:]
	}
}
